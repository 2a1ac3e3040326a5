"""The files that hold scenes."""

SCENE_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")
