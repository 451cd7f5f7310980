"""Two processes on the CPU, through `ns-train`. They meet in a file and talk over the loopback interface."""

import json
import signal
import subprocess
import sys
from dataclasses import asdict

import psutil
import pytest
import torch
import trimesh

from adele_ns.host.checkpoints import load_newest
from adele_ns.host.ranks import group
from adele_ns.host.trainer import AdeleTrainer

# The real follower, which also leaves its reconstruction and losses where the test can see them.
WATCHED_FOLLOWER = """
import sys, torch
from adele_ns.host.ranks import follower
from adele_ns.host.loop import TrainingLoop
path, step = sys.argv.pop(1), TrainingLoop.step
def watched(self, index):
    losses = step(self, index)
    if index + 2 == self.optimisation.schedule.steps:
        torch.save((self.optimisation.model.state_dict(), losses), path)
    return losses
TrainingLoop.step = watched
follower.main()
"""


def followers():
    return [child for child in psutil.Process().children() if '"per_machine"' in "".join(child.cmdline())]


@pytest.mark.parametrize("refinement", ["lattice", "gradient"])
def test_ranks_draw_different_views_and_keep_one_reconstruction(
    refinement, capture, small, call, tmp_path, tmp_path_factory, monkeypatch
):
    theirs, ours, sizes = tmp_path_factory.mktemp("follower") / "state.pt", [], []
    monkeypatch.setattr(group, "FOLLOWER", [sys.executable, "-c", WATCHED_FOLLOWER, str(theirs)])
    iteration = AdeleTrainer.train_iteration

    def watched(self, step):
        losses = iteration(self, step)
        sizes.append(len(self.loop.optimisation.model.grid.points))
        if step == 22:
            ours.extend(
                [{name: part.clone() for name, part in self.loop.optimisation.model.state_dict().items()}, losses]
            )
        return losses

    monkeypatch.setattr(AdeleTrainer, "train_iteration", watched)
    options = ["--max-num-iterations=24", f"--pipeline.model.settings.grid.refinement={refinement}", "--timestamp=run"]
    call("ns-train", "adele", "--data", capture, *small, *options, "--machine.num-devices=2", "--vis=tensorboard")

    state, losses = torch.load(theirs)
    assert max(sizes) > 1.2 * sizes[0]
    assert state.keys() == ours[0].keys() and all(torch.equal(state[name], ours[0][name]) for name in state)
    assert losses["mesh_colour"] != ours[1]["mesh_colour"]
    (run,) = tmp_path.glob("outputs/*/*/*")
    assert len(list(run.glob("events.*"))) == 1 and trimesh.load(run / "mesh.ply").is_watertight
    assert not followers() and not torch.distributed.is_initialized()


def test_another_machine_needs_no_files_and_can_stop_a_paused_run(
    copy_run, step_at, launch, call, tmp_path, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    run, machines = copy_run(4), ["--machine.num-machines=2", f"--machine.dist-url=file://{tmp_path}/meeting"]
    other = launch("ns-train", "adele", *machines, "--machine.machine-rank=1")
    waits = []

    class Pauser:
        """In the viewer's place: pauses after a step, then has the other machine signalled."""

        def __init__(self, *_, trainer):
            self.trainer = trainer

        def take_turn(self, steps_done):
            if steps_done > step_at[4] + 1:
                self.trainer.training_state = "paused"
                waits.append(steps_done)
            if waits.count(steps_done) == 20:
                self.trainer.save_checkpoint(self.trainer.step)
                other.child.send_signal(signal.SIGINT)

        def close(self):
            pass

    monkeypatch.setattr("adele_ns.host.trainer.AdeleViewer", Pauser)
    with pytest.raises(SystemExit) as end:
        call("ns-train", "adele", "--load-config", run / "config.yml", *machines)
    other.finish(status=130)
    assert end.value.code == 143 and list(other.log.parent.iterdir()) == [other.log]
    assert load_newest(run / "nerfstudio_models")[1]["step"] + 1 == waits[-1] < step_at[6]
    assert (run / "mesh.ply").exists()


def test_a_killed_rank_ends_the_run_with_a_message(copy_run, step_at, call, monkeypatch):
    iteration, run = AdeleTrainer.train_iteration, copy_run(1)

    def kill_the_follower(self, step):
        (follower,) = followers()
        assert {socket.laddr.ip for socket in follower.net_connections()} == {"127.0.0.1"}
        follower.kill()
        return iteration(self, step)

    monkeypatch.setattr(AdeleTrainer, "train_iteration", kill_the_follower)
    with pytest.raises(SystemExit, match="Another process of this run has failed"):
        call("ns-train", "adele", "--load-config", run / "config.yml", "--machine.num-devices=2", "--vis=tensorboard")
    torch.distributed.destroy_process_group()
    assert load_newest(run / "nerfstudio_models")[1]["step"] == step_at[1]


LONELY_LEADER = """
import sys, types
from adele_ns.host.ranks import group
group.FOLLOWER, group.GRACE_SECONDS = [sys.executable, "-c", "exit(1)"], 0
machine = types.SimpleNamespace(num_devices=2, num_machines=1, machine_rank=0, dist_url="auto", device_type="cpu")
with group.machine_group(machine):
    pass
"""


def test_a_rank_that_dies_before_the_meeting_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    result = subprocess.run([sys.executable, "-c", LONELY_LEADER], capture_output=True, text=True, timeout=300)
    assert result.returncode == 1 and "Another process of this run has failed" in result.stderr


def test_a_follower_ends_when_its_leader_is_gone(tmp_path):
    seat = group.Seat(f"file://{tmp_path}/meeting", rank=1, size=2, per_machine=2, device_type="cpu")
    command = [*group.FOLLOWER, json.dumps(asdict(seat))]
    assert subprocess.run(command, input=b"", timeout=300).returncode == 0
