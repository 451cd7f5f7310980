"""What happens when."""

from dataclasses import dataclass

from adele_ns.settings import Settings


def ramp(value: float, start: float, end: float) -> float:
    """0 until start, 1 from end on, and linear between."""
    return 1.0 if value >= end else max(0.0, (value - start) / max(end - start, 1e-9))


@dataclass(frozen=True)
class Schedule:
    """The settings' fractions of a run, as steps."""

    settings: Settings
    steps: int

    def at(self, fraction: float) -> int:
        return round(fraction * self.steps)

    def volume_weight(self, step: int) -> float:
        """The mesh renderer has the rest."""
        volume = self.settings.volume
        return volume.weight * (1 - ramp(step / self.steps, *volume.hand_over))

    def rate(self, step: int) -> float:
        """The share of the peak learning rates: a linear rise, then an exponential fall."""
        warm_up = self.settings.warm_up
        fall = self.settings.final_rate ** ramp(step / self.steps, warm_up, 1)
        return ramp((step + 1) / self.steps, 0, warm_up) * fall

    def patch_scale(self, step: int) -> int:
        """Pixels between a patch's samples. Wide patches pull the surface from afar, and narrow ones place it."""
        return 2 ** sum(step < self.at(end) for end in self.settings.mesh.coarse_patches)

    def refinement(self, step: int) -> float:
        """How far refinement has come, from 0 to 1."""
        return ramp(step / self.steps, *self.settings.grid.refine)
