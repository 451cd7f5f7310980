"""The volumetric and mesh renderers."""
