"""Plain PyTorch versions of the kernels, for any device. They define what the faster ones must return."""
