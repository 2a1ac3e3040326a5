"""The `treadle` command. The reference is docs/command-line.md."""

from treadle_cli.entry import main

__all__ = ["main"]
