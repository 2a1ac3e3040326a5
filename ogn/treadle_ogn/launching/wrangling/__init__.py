"""Code that speaks of geometry: a Wrangle's, and a Kernel node's that uses the same words."""
