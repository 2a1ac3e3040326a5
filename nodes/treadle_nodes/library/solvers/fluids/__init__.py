"""What solvers of fluids share: a sparse grid, its walls, transfers from particles and back, and multigrid."""
