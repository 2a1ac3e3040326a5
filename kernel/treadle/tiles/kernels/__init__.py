"""The builtins that work on tiles, as Python that builds IR."""
