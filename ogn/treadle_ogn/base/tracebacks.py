"""Making an exception safe to keep.

A traceback holds its frames, and through them every caller's, with their variables. So a kept error keeps arrays, and
once any caller has it in a variable, all that is a cycle which only the garbage collector can free.
"""

import inspect
import traceback
from types import FrameType


def drop_tracebacks(error: BaseException) -> None:
    """From an error and those behind it. One that a caller is still handling is the caller's, and is only unlinked."""
    running = _running_frames()
    waiting, seen = [error], {id(error)}
    while waiting:
        each = waiting.pop()
        traceback.clear_frames(each.__traceback__)  # They may hold other errors, which hold them.
        each.__traceback__ = None
        trace = None if each.__context__ is None else each.__context__.__traceback__
        if trace and id(trace.tb_frame) in running:
            each.__context__ = None
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for behind in (each.__cause__, each.__context__, *members):
            if behind is not None and id(behind) not in seen:
                seen.add(id(behind))
                waiting.append(behind)


def _running_frames() -> set[int]:
    found: set[int] = set()
    frame: FrameType | None = inspect.currentframe()
    while frame := frame and frame.f_back:
        found.add(id(frame))
    return found
