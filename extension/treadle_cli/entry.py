"""Starting the command, and how it ends: every outcome becomes an exit status and at most one message."""

import signal
from collections.abc import Sequence

from treadle_cli.messages import say

_USAGE_STATUS = 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or the process's own, and return its exit status."""
    try:
        from treadle_cli.commands import app

        app(None if arguments is None else list(arguments), prog_name="treadle")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except SystemExit as stop:
        return 1 if stop.code == _USAGE_STATUS else int(stop.code or 0)
    except MemoryError as error:
        say("error", str(error) or "there is not enough memory")
        return 1
    except Exception as error:
        from treadle import TreadleError

        if not isinstance(error, TreadleError):
            raise  # our own fault, for which a traceback is the useful report
        say("error", error)
        return 1
    return 0
