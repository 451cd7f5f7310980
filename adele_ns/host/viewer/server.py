"""The viser release that nerfstudio pins, with cures for its faults."""

import asyncio
import io
import time
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import redirect_stdout
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import websockets.server
from viser import ViserServer, _client_autobuild
from viser.infra import Message

from adele_ns.utils.patching import replaced

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
ONLY_OWN_CONTENT = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"
WHOLE_NOTIFICATIONS = b"""<style>
.mantine-Notification-root {max-height: none !important}
.mantine-Notification-description {white-space: pre-wrap; overflow-wrap: anywhere; color: inherit !important}
</style>"""
PARTING_SECONDS = 30
"""For a slow connection to take what is still to be sent."""


class Server(ViserServer):
    """Downloads nothing, answers only its own page, and delivers its messages in order and to the last.

    Unguarded, viser serves any file by a path with "..", and obeys any web page that the user has open. Its page loads
    Google Analytics, and it fetches Node.js to rebuild that page if the installer happened to write the sources last.
    """

    def __init__(self, host: str, port: int) -> None:
        """It counts up from a busy port."""
        with (
            replaced(websockets.server, "serve", _guarded(websockets.server.serve)),  # type: ignore[attr-defined]
            replaced(_client_autobuild, "ensure_client_is_built", lambda: None),
            redirect_stdout(io.StringIO()),  # its banner
        ):
            super().__init__(host, port, verbose=False)
        _send_in_order(self._websock_server)
        self._websock_server.on_client_connect(_send_in_order)

    def broadcast(self, message: Message) -> None:
        self._websock_server.queue_message(message)

    def part(self, last_messages: Iterable[Message]) -> None:
        """Stop serving, once the browsers have been sent all that was meant for them, and then these."""
        server, deadline = self._websock_server, time.monotonic() + PARTING_SECONDS
        for message in last_messages:
            for client in list(server._client_state_from_id.values()):
                client.message_buffer.push(message)
        while time.monotonic() < deadline and any(
            client.message_buffer.message_from_id for client in list(server._client_state_from_id.values())
        ):
            time.sleep(0.01)
        closing = asyncio.run_coroutine_threadsafe(_close(server._ws_server), server._broadcast_buffer.event_loop)
        wait([closing], PARTING_SECONDS)


async def _close(listener: Any) -> None:
    listener.close()
    await listener.wait_closed()


def _send_in_order(sender: Any) -> None:
    """viser puts off a message while another thread is sending, and the next overtakes it: a download's parts too."""
    sender.queue_message = sender.unsafe_send_message  # whose buffer has a lock of its own


def _guarded(serve: Callable[..., Any]) -> Callable[..., Any]:
    from websockets.legacy.server import WebSocketServerProtocol

    class Connection(WebSocketServerProtocol):
        """Two tasks write to it. If both wait for a large message to leave, websockets drops the connection."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self._waiting = asyncio.Lock()

        async def drain(self) -> None:
            async with self._waiting:
                await super().drain()

    def guarded_serve(handler: Any, host: str, port: int, process_request: Any) -> Any:
        async def guard(path: str, headers: Any) -> Any:
            path = path.partition("?")[0]
            if ".." in path or not _is_own_page(headers, local=host in LOCAL_NAMES):
                return HTTPStatus.FORBIDDEN, {}, b"Forbidden"
            is_page = path in ("/", "/index.html") and "Upgrade" not in headers
            response = await process_request(path, {} if is_page else headers)  # the page comes uncompressed
            if response is None:
                return None
            status, fields, body = response
            body = body.replace(b"</head>", WHOLE_NOTIFICATIONS + b"</head>") if is_page else body
            return status, fields | {"Content-Security-Policy": ONLY_OWN_CONTENT}, body

        # Compressing a large mesh would take a core from training, and a ping's answer may wait behind that mesh.
        return serve(
            handler, host, port, process_request=guard, create_protocol=Connection, compression=None, ping_timeout=None
        )

    return guarded_serve


def _is_own_page(headers: Any, local: bool) -> bool:
    address = headers.get("Host", "")
    name = urlsplit(f"//{address}").hostname or ""
    if local and name not in LOCAL_NAMES and not name.endswith(".share.viser.studio"):
        return False
    return "Origin" not in headers or urlsplit(headers["Origin"]).netloc == address
