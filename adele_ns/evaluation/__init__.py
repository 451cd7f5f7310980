"""Error measures, the datasets' protocols and the benchmark."""
