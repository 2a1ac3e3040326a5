"""Reverse-mode gradients of kernels."""
