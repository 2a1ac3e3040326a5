"""The CUDA driver: GPUs, their memory and their streams."""
