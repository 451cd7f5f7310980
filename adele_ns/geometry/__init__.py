"""Cameras, the region of interest, the adaptive grid and the mesh that it yields."""
