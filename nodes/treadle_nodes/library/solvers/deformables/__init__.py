"""Elastic elements, contact between points, edges and faces, and the small explicit steps that advance both."""
