"""The viewer's server and its words, without a browser."""

from queue import SimpleQueue
from types import SimpleNamespace

import msgspec
from viser._messages import FileTransferPart, SetGuiPanelLabelMessage
from websockets.sync.client import connect

from adele_ns.host.viewer.notice import Notice, stage_notice
from adele_ns.host.viewer.server import Server
from adele_ns.utils import progress
from adele_ns.utils.progress import Stage, counted


def test_large_messages_to_all_and_to_one_arrive_before_the_last_words():
    """As the mesh overlay and a picture do."""
    server, connections, content = Server("127.0.0.1", 0), SimpleQueue(), bytes(20_000_000)
    server._websock_server.on_client_connect(connections.put)
    (listener,) = server._websock_server._ws_server.sockets
    with connect(f"ws://127.0.0.1:{listener.getsockname()[1]}", max_size=None) as browser:
        connection = connections.get()
        for part in range(3):
            server.broadcast(FileTransferPart(None, "all", part, content))
            connection.queue_message(FileTransferPart(None, "one", part, content))
        server.part([SetGuiPanelLabelMessage("The end")])
        messages = [message for window in browser for message in msgspec.msgpack.decode(window)]
    assert [message["part"] for message in messages if message.get("transfer_uuid") == "one"] == [0, 1, 2]
    assert {"type": "SetGuiPanelLabelMessage", "label": "The end"} in messages


def test_the_time_left_counts_neither_a_pause_nor_the_slow_first_step(monkeypatch):
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    stage = Stage("Training", 100, 30, "Step")
    for seconds in [60] + [2] * 9:
        stage.paused = True
        clock.now += 1000
        assert stage_notice([stage]).title == "Training is paused"
        stage.paused = False
        clock.now += seconds
        stage.advance()
    assert stage_notice([stage]) == Notice("Training", "Step 40 of 100\n1:18 elapsed, about 2:00 left")


def test_a_count_shows_within_its_stage_and_ends_with_its_loop():
    with Stage("Finding the camera poses") as outer:
        for index in counted("  Matching", 5):
            if index == 2:
                notice = stage_notice(Stage.under_way)
                break
        assert Stage.under_way[-1] is outer
    assert notice.title == outer.name and notice.text.startswith("Matching: 2 of 5\n")
