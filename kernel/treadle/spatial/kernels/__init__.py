"""The kernels that build them, and the builtins that query them."""

_MANUAL_SECTION = "Geometry"
