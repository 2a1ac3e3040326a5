"""From a kernel's program to its adjoint's."""
