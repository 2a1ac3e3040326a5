"""OpenVDB files. Their trees have the shape of NanoVDB's, so every voxel, tile and mask carries over."""
