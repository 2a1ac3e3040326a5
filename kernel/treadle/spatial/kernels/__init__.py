"""The kernels that build them, and the builtins that query them."""
