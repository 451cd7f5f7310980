"""Plumbing that knows nothing of meshes."""
