"""The builtins that work on tiles."""

_MANUAL_SECTION = "Tiles"
