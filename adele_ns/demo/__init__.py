"""A generated scene with a known shape, and the command that reconstructs it."""
