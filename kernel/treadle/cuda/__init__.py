"""Running on NVIDIA GPUs, through the driver alone."""
