"""Making node types and subgraphs, and checking them."""
