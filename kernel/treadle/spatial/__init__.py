"""Trees, grids, meshes and volumes that kernels can query."""
