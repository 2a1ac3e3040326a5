"""Running compiled kernels: arguments, threads, faults and cancellation."""
