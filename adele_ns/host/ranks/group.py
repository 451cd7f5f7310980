"""Starting a machine's processes, and joining them to the others.

nerfstudio's launcher cannot serve: it asserts CUDA, and ends every process at Ctrl-C before one can save.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from threading import Event, Thread

import torch
from torch import distributed

from adele_ns.errors import AdeleError
from adele_ns.host.options import AdeleMachineConfig
from adele_ns.utils.console import say
from adele_ns.utils.devices import choose_device

FOLLOWER = [sys.executable, "-m", "adele_ns.host.ranks.follower"]
TIMEOUT = timedelta(minutes=30)
GRACE_SECONDS = 5.0
LOST = "Another process of this run has failed or cannot be reached. The last checkpoint is kept."


@dataclass(frozen=True)
class Seat:
    """One process's place in the group."""

    url: str
    rank: int
    size: int
    per_machine: int
    device_type: str

    @property
    def device(self) -> torch.device:
        return choose_device(self.device_type, self.rank % self.per_machine)


@contextmanager
def machine_group(machine: AdeleMachineConfig) -> Iterator[None]:
    """Make this process the first rank of its machine, and start the machine's others."""
    count, size = machine.num_devices, machine.num_devices * machine.num_machines
    with ExitStack() as stack:
        if size > 1:
            url = machine.dist_url
            if machine.num_machines == 1:  # which need not listen on its network, whatever URL a resumed run stored
                url = f"file://{stack.enter_context(tempfile.TemporaryDirectory())}/rendezvous"
                if sys.platform == "linux":
                    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
                    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
            else:
                say(f"Waiting for all {machine.num_machines} machines at {url}")
            seat = Seat(url, machine.machine_rank * count, size, count, machine.device_type)
            stack.enter_context(_followers([replace(seat, rank=seat.rank + index) for index in range(1, count)]))
            stack.enter_context(seated(seat))
        yield


@contextmanager
def seated(seat: Seat) -> Iterator[None]:
    """Be one rank of the group, with a share of the machine's cores."""
    import numba

    backend, threads = "gloo", {library: library.get_num_threads() for library in (numba, torch)}
    if seat.device.type == "cuda":
        backend = "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(seat.device)
    for library, count in threads.items():
        library.set_num_threads(max(count // seat.per_machine, 1))
    try:
        distributed.init_process_group(backend, seat.url, TIMEOUT, seat.size, seat.rank)
        yield
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        raise AdeleError(f"{LOST} PyTorch says: {str(error).splitlines()[0]}") from error
    finally:
        for library, count in threads.items():
            library.set_num_threads(count)
    distributed.destroy_process_group()  # not after a failure, when NCCL would wait for the others


@contextmanager
def _followers(seats: list[Seat]) -> Iterator[None]:
    """Processes that end with this one, whose pipe they watch. The terminal's Ctrl-C does not reach them.

    `python -m` imports from the working directory, so they do not start in the user's.
    """
    processes = [
        subprocess.Popen(
            [*FOLLOWER, json.dumps(asdict(seat))], cwd=sys.prefix, stdin=subprocess.PIPE, start_new_session=True
        )
        for seat in seats
    ]
    over = Event()
    for process in processes:
        Thread(target=_watch, args=(process, over), daemon=True).start()
    try:
        yield
    except BaseException:
        for process in processes:
            process.kill()
        raise
    finally:
        over.set()
        for process in processes:
            with process:  # closes its pipe and waits
                pass


def _watch(process: subprocess.Popen, over: Event) -> None:
    """A rendezvous or NCCL would wait for a dead process until the timeout, where no exception reaches."""
    if process.wait() and not over.wait(GRACE_SECONDS):
        print(f"Error: {LOST}", file=sys.stderr, flush=True)
        os._exit(1)
