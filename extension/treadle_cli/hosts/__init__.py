"""Serving a host such as Blender from a child process."""
