"""From files to views: layouts, photos, masks and lenses."""
