"""Which views a step trains on."""

from collections.abc import Iterable

import numpy as np
import torch

from adele_ns.geometry.views import ViewBatch, Views
from adele_ns.settings import Settings
from adele_ns.utils import distributed


class ViewSampler:
    """Views take turns, in an order that is shuffled each time round, and are dealt out among the ranks.

    The order follows from the seed alone, so a run that resumes at any step goes on as it would have.
    """

    def __init__(self, views: Views, settings: Settings, seed: int) -> None:
        self.views, self.settings, self.seed = views, settings, seed % 2**64
        self._step, self._pass = -1, 0
        self.restrict(range(len(views)))

    def restrict(self, indices: Iterable[int]) -> None:
        """Serve only these views from now on."""
        self._pool = list(indices)
        self._batch: ViewBatch | None = None

    def batch(self, step: int) -> ViewBatch:
        """Call it once for each of the step's passes."""
        self._step, self._pass = step, self._pass + 1 if step == self._step else 0
        serial = (step * self.settings.passes + self._pass) // self.settings.mesh.steps_per_mesh
        if self._batch is None or self._batch.serial != serial:
            count = self.settings.mesh.views
            first = (serial * distributed.size() + distributed.rank()) * count
            turns = (divmod(turn, len(self._pool)) for turn in range(first, first + count))
            chosen = {np.random.default_rng([self.seed, lap]).permutation(self._pool)[at] for lap, at in turns}
            self._batch = ViewBatch.of(self.views, torch.tensor(sorted(chosen), device=self.views.rgba.device), serial)
        return self._batch
