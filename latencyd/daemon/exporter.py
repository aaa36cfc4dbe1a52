"""The only process on the network. It serves one file, and can ask the daemon for nothing.

    python -m latencyd.daemon.exporter FILE DESCRIPTOR [--child]

DESCRIPTOR is a listening socket. With --child, it ends when its input closes.
"""

import os
import socket
import sys
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseServer
from typing import Any

# The work loop writes the file every 15 s. Older figures would pass a dead rig as healthy.
STALE_S = 60


def serve(file: Path, listener: socket.socket) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics":
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            try:
                fresh, body = time.time() - file.stat().st_mtime < STALE_S, file.read_bytes()
            except OSError:
                fresh = False
            if not fresh:
                self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, "The daemon is not running")
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Anyone on the network could fill the log."""

    class Server(ThreadingHTTPServer):
        def __init__(self) -> None:
            # TCPServer's would make a socket, which the service's sandbox forbids.
            BaseServer.__init__(self, listener.getsockname(), Handler)
            self.socket = listener

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A peer that hung up."""

    Server().serve_forever(poll_interval=3600)


def _end_with_input() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[3:]:
        threading.Thread(target=_end_with_input, daemon=True).start()
    serve(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
