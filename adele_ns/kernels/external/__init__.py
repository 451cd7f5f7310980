"""Back ends on optional libraries. Each leaves to this package's own kernels what its library cannot do."""
