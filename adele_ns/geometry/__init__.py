"""Cameras, views, meshes and the region: plain data and its arithmetic."""
