"""Parallel operations on whole arrays."""

from treadle.arrays.parallel import array_cast, array_inner, array_scan, array_sum, radix_sort_pairs, runlength_encode

__all__ = ["array_cast", "array_inner", "array_scan", "array_sum", "radix_sort_pairs", "runlength_encode"]
