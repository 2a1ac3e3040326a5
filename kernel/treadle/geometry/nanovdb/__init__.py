"""NanoVDB, version 32: how a grid lies in memory, and the .nvdb files that hold grids."""
