"""Starting the command, and how it ends: every outcome becomes an exit status and at most one message."""

import atexit
import gc
import signal
from collections.abc import Sequence

from treadle_cli.common.messages import say


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or the process's own, and return its exit status."""
    if arguments is None:
        atexit.register(gc.freeze)  # When the process ends, there is no point in looking for cycles.
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except SystemExit as stop:
        return int(stop.code or 0)
    except MemoryError as error:
        say("error", str(error) or "there is not enough memory")
        return 1
    except Exception as error:
        from treadle import TreadleError

        if not isinstance(error, TreadleError):
            raise  # our own fault, for which a traceback is the useful report
        say("error", error)
        return 1


def _run(arguments: Sequence[str] | None) -> int:
    import click

    from treadle_cli.command_line import app

    try:
        given = None if arguments is None else list(arguments)
        return int(app.main(given, "treadle", standalone_mode=False, windows_expand_args=False) or 0)
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "treadle"
        say("error", f"{error.format_message()}\nhint: see '{command} --help'")
    return 1
