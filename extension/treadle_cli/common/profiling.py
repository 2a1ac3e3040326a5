"""The table of `treadle run --profile`."""

from treadle_cli.common.messages import report
from treadle_ogn import Engine


def report_profile(engine: Engine) -> None:
    profiles = engine.profile()
    total = sum(each.seconds for each in profiles) or 1.0
    width = max(len(name) for name in ("node", *(each.node for each in profiles)))
    report(f"{'node':{width}}     runs     run ms  share  compile ms  memory MB")
    for each in profiles:
        times = f"{each.seconds * 1e3:10.2f} {each.seconds / total:6.0%} {each.compile_seconds * 1e3:11.1f}"
        fused = f"  fused into {each.fused_into}" if each.fused_into not in (None, each.node) else ""
        report(f"{each.node:{width}} {each.runs:8} {times} {each.bytes / 1e6:10.2f}{fused}")
    if any(each.fused_into for each in profiles):
        report("\nFused nodes run as one launch, and share its time.")
    if any(each.in_order for each in profiles):
        report("\nThese lines write where other threads read or write, so their threads take turns on one core:")
        for each in profiles:
            for array, span in each.in_order:
                report(f"{each.node}{f', line {span.line}' if span else ''}: writes to {array}")
    if engine.device.is_cpu and any(each.gathers for each in profiles):
        report("\nThese lines reach memory lane by lane, since neighbouring threads use scattered elements:")
        for each in profiles:
            for gather in each.gathers:
                action = "gathers from" if gather.kind == "gather" else "scatters to"
                report(f"{each.node}, line {gather.span.line}: {action} {gather.array}")
