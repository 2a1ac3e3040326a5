"""The builtins that work on tiles."""
