"""Writing bakes."""
