"""From one program to another: blocks of tiles, gradients, fusion and thread order."""
