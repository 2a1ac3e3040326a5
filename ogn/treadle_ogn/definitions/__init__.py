"""Node types: their definitions, and where they are found."""
