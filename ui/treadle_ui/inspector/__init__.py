"""The inspector: outputs as tables, statistics and images."""
