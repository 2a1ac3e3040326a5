"""NanoVDB's layout in memory and in files."""
