"""Fitting inputs to a loss."""
