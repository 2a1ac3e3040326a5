"""The derivatives of builtins whose own code would not give the right one."""
