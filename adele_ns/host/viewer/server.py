"""Cures for the viser release that nerfstudio pins."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import websockets.server
from viser import _client_autobuild

from adele_ns.utils.patching import replaced

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
ONLY_OWN_CONTENT = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"


@contextmanager
def guarded_server() -> Iterator[None]:
    """A viser server started in this block downloads nothing and answers only its own page.

    Unguarded, it serves any file by a path with "..", and obeys any web page that the user has open. Its page loads
    Google Analytics, and it fetches Node.js to rebuild that page if the installer happened to write the sources last.
    """
    serve = websockets.server.serve  # type: ignore[attr-defined]

    def guarded_serve(handler: Any, host: str, port: int, process_request: Any) -> Any:
        async def guard(path: str, headers: Any) -> Any:
            if ".." in path.partition("?")[0] or not _is_own_page(headers, local=host in LOCAL_NAMES):
                return HTTPStatus.FORBIDDEN, {}, b"Forbidden"
            response = await process_request(path, headers)
            if response is not None:
                response[1]["Content-Security-Policy"] = ONLY_OWN_CONTENT
            return response

        # Compressing a large mesh would take a core from training.
        return serve(handler, host, port, process_request=guard, compression=None)

    with (
        replaced(websockets.server, "serve", guarded_serve),
        replaced(_client_autobuild, "ensure_client_is_built", lambda: None),
    ):
        yield


def _is_own_page(headers: Any, local: bool) -> bool:
    address = headers.get("Host", "")
    name = urlsplit(f"//{address}").hostname or ""
    if local and name not in LOCAL_NAMES and not name.endswith(".share.viser.studio"):
        return False
    return "Origin" not in headers or urlsplit(headers["Origin"]).netloc == address
