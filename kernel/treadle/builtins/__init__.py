"""The builtins. Most are written in the kernel language, so one definition serves every device and plain Python.

Here a loop over a constant range is always unrolled, a variable may change type, and a test of types, such as
`type(x) == float16`, is decided while compiling. Errors and faults are blamed on the user's call.
"""
