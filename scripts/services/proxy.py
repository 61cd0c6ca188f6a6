"""An HTTP proxy on loopback whose treatment of each request is up to a Python function."""

import http.client
import json
import select
import socket
import socketserver
import ssl
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl, unquote

from .servers import HOST

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "expect"}


@dataclass
class Request:
    method: str
    target: str
    """The path and query as they were sent."""
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes
    connection: socket.socket = field(repr=False)

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    def json(self) -> Any:
        return json.loads(self.body)

    def wait_until_abandoned(self) -> None:
        """Return when the client gives up and closes its connection, or after a minute."""
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        poll.poll(60_000)


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    cut_short: bool = False
    """Close the connection half way through the body."""

    @classmethod
    def of_json(cls, value: Any, status: int = 200) -> Self:
        return cls(status, json.dumps(value).encode(), {"content-type": "application/json"})

    @classmethod
    def rest_error(cls, status: int, kind: str, message: str) -> Self:
        return cls.of_json({"error": {"code": status, "type": kind, "message": message}}, status)

    @classmethod
    def s3_error(cls, status: int, code: str) -> Self:
        body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
        return cls(status, body.encode(), {"content-type": "application/xml"})

    def json(self) -> Any:
        return json.loads(self.body)


Handler = Callable[[Request], Response | None]
"""Answers a request, or returns None to cut the connection with no reply."""


class Proxy(socketserver.ThreadingTCPServer):
    """Logs each request in `requests` and gives it to `handler`, which at first is `forward`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, upstream: str, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((HOST, 0), _Connection)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.upstream = upstream
        self.address = f"{HOST}:{self.server_address[1]}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.handler: Handler = self.forward
        self.requests: list[Request] = []
        self._failures: list[BaseException] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        if self._failures:
            raise RuntimeError("the proxy's handler failed") from self._failures[0]

    def forward(self, request: Request) -> Response:
        """Send the request upstream. Its Host header is kept, so signatures stay valid."""
        upstream = http.client.HTTPConnection(self.upstream, timeout=120)
        try:
            upstream.putrequest(
                request.method, request.target, skip_host=True, skip_accept_encoding=True
            )
            for name, value in request.headers.items():
                if name not in HOP_BY_HOP:
                    upstream.putheader(name, value)
            upstream.endheaders(request.body)
            reply = upstream.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            return Response(reply.status, reply.read(), headers)
        finally:
            upstream.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        # Clients hang up and refuse certificates. Anything else is a bug in a handler.
        if error and not isinstance(error, ConnectionError | ssl.SSLError):
            self._failures.append(error)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def exchange(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        if "transfer-encoding" in headers:
            raise NotImplementedError("chunked request bodies")
        length = int(headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        request = Request(self.command, self.path, headers, body, self.connection)
        self.server.requests.append(request)
        response = self.server.handler(request)
        if response is None or response.cut_short:
            self.close_connection = True
        if response is not None:
            self.reply(response)

    def reply(self, response: Response) -> None:
        headers = dict(response.headers)
        if self.command == "HEAD":
            body = b""
        else:
            headers["content-length"] = str(len(response.body))
            body = response.body[: len(response.body) // 2] if response.cut_short else response.body
        self.send_response_only(response.status)
        for name, value in headers.items():
            if name not in HOP_BY_HOP:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = exchange
