"""Every rank but 0."""

import json
import os
import sys
from threading import Thread

import torch

from adele_ns.host.loop import TrainingLoop
from adele_ns.host.options import AdeleMachineConfig
from adele_ns.host.ranks.group import Seat, machine_group, seated
from adele_ns.host.ranks.job import agreed_move, shared
from adele_ns.utils.console import MEMORY_ADVICE, reported_failures, say
from adele_ns.utils.devices import choose_device
from adele_ns.utils.signals import deferred_signals, stopped_status


def follow(device: torch.device) -> int:
    """Take rank 0's steps with it. Returns the exit status."""
    job = shared(None)
    loop = TrainingLoop(job.config.pipeline.setup(device=device, photos=len(job.views)), job)
    index = job.checkpoint["step"] + 1 if job.checkpoint else 0
    with deferred_signals() as signals:
        while index < job.config.max_num_iterations:
            move = agreed_move(stop=bool(signals))
            if move == "stop":
                return stopped_status(signals)
            if move == "step":
                loop.step(index)
                index += 1
    return 0


def follow_with_machine(machine: AdeleMachineConfig) -> int:
    """All that `ns-train` does on a machine other than the first. Returns the exit status."""
    machine.check()
    choose_device(machine.device_type, machine.num_devices - 1)
    with machine_group(machine):
        say("Training with machine 0, which shows the progress and writes the run.")
        return follow(choose_device(machine.device_type))


def main() -> None:
    """The process that a machine's first rank starts, with its seat as the argument."""
    Thread(target=_end_with_parent, daemon=True).start()
    seat = Seat(**json.loads(sys.argv[1]))
    with reported_failures(MEMORY_ADVICE), seated(seat):
        follow(seat.device)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main()
