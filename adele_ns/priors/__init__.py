"""What is known before training: the region and a starting shape."""
