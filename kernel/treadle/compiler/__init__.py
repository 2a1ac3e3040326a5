"""From kernel source to a small typed IR."""
