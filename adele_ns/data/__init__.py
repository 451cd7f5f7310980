"""Capture layouts, photos, masks and lenses, and nerfstudio's view of them."""
