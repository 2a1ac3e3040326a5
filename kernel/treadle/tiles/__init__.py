"""Tiles, scratch memory and matrix products: code in which the threads of a block work together."""
