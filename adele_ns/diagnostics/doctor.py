"""`adele doctor`."""

from dataclasses import dataclass, field
from typing import Literal

import torch

from adele_ns.diagnostics.machine import described
from adele_ns.diagnostics.trials import trials
from adele_ns.diagnostics.workloads import SMALL
from adele_ns.errors import AdeleError
from adele_ns.kernels.backends import KERNELS, LOAD_FAILURE, defaults, in_use, obstacle, select
from adele_ns.kernels.choice import BackendChoice
from adele_ns.utils.devices import choose_device, cuda_fault


@dataclass
class Doctor:
    """Say which device and back ends training would use and why, and check those against the reference."""

    device_type: Literal["auto", "cuda", "cpu"] = "auto"
    """The device to check."""
    backends: BackendChoice = field(default_factory=BackendChoice)
    """As for ns-train."""

    def main(self) -> None:
        device = choose_device(self.device_type)
        select(self.backends, device)
        print(f"Device: {described(device)}\n")
        failed = {name for kernel in KERNELS for name in self._explain(kernel, device)}
        print("\nSelf-check against the reference (the first run compiles the kernels):", flush=True)
        for trial in trials(SMALL, device, unnamed=False):
            if trial.backend != "reference":
                print(f"  {trial.workload:<44} {trial.backend:<11} {trial.fault or 'ok'}", flush=True)
            if trial.fault:
                failed.add(trial.backend)
        faults = [f"Not working: {', '.join(sorted(failed))}."] if failed else []
        if self.device_type == "auto" and (fault := cuda_fault()):
            faults.append(f"The GPU cannot be used. {fault}")
        if faults:
            raise AdeleError(" ".join(faults))
        print("\nAll is well.")

    def _explain(self, kernel: str, device: torch.device) -> list[str]:
        """Print a kernel's back end, and why no earlier one runs. Returns those that should load but do not."""
        chosen, asked = in_use(kernel, device), getattr(self.backends, kernel, "auto") != "auto"
        print(f"{kernel}: {chosen.name}{', as asked' if asked else ''}")
        earlier = [] if asked else defaults(kernel)[: defaults(kernel).index(chosen)]
        reasons = {backend.name: str(obstacle(backend, kernel, device)) for backend in earlier}
        for name, reason in reasons.items():
            print(f"  {name} {reason}")
        return [name for name, reason in reasons.items() if reason.startswith(LOAD_FAILURE)]
