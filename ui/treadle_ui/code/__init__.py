"""The code panel and its text editor."""
