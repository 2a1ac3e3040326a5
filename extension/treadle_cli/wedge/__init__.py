"""Running the variants of a wedge, and showing them."""
