"""From the program of one thread to that of a whole block."""
