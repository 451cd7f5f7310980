"""Error measures and the datasets' protocols."""
