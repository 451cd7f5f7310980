"""Poses and depth from VGGT, which is optional."""
