"""Errors, text files and other things that every layer needs."""
