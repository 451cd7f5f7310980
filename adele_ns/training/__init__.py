"""Losses, the schedule and the optimisation step."""
