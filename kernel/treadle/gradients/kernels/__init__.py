"""Code in the kernel language that gradients use."""
