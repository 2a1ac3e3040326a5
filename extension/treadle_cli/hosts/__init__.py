"""Serving a host such as Blender from a child process, and packaging the extension that starts it."""
