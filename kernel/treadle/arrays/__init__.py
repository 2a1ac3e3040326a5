"""Typed arrays on a device."""
