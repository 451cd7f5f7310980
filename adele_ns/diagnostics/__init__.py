"""Checks and timings of an installation: `adele doctor` and `make gpu-check`."""
