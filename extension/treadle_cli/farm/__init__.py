"""Sharing work among machines."""
