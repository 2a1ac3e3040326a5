"""The kernels behind them."""
