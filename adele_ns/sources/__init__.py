"""What a run starts from besides its photos: depth maps, and poses for photos that have none."""
