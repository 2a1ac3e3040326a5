"""Drawing geometry with OpenGL. Nothing here imports Qt."""
