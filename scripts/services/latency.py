"""A TCP relay that adds a fixed delay to every HTTP request, and counts the requests.

It parses nothing, so that it costs far less than the server behind it.
"""

import asyncio
import threading
from collections import deque
from typing import Self, cast

from .servers import HOST

METHODS = (b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE ")


class LatencyProxy:
    def __init__(self, upstream: str, seconds: float) -> None:
        self.upstream = upstream
        self.seconds = seconds
        self.requests = 0
        self.loop = asyncio.new_event_loop()
        listen = self.loop.create_server(lambda: _FromClient(self), HOST, 0, backlog=4096)
        self._server = self.loop.run_until_complete(listen)
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.address = f"{HOST}:{self._server.sockets[0].getsockname()[1]}"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self._server.close()
        self.loop.close()


class _FromClient(asyncio.Protocol):
    def __init__(self, proxy: LatencyProxy) -> None:
        self.proxy = proxy
        self.delayed: deque[bytes] = deque()
        self.upstream: asyncio.Transport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.client = cast(asyncio.Transport, transport)
        self.client.pause_reading()
        self.connecting = self.proxy.loop.create_task(self.connect())

    async def connect(self) -> None:
        host, port = self.proxy.upstream.split(":")
        try:
            self.upstream, _ = await self.proxy.loop.create_connection(
                lambda: _FromServer(self.client), host, int(port)
            )
        except OSError:
            self.client.close()
        else:
            self.client.resume_reading()

    def data_received(self, data: bytes) -> None:
        # HTTP/1.1 clients wait for each reply, so a request always starts a new read.
        self.proxy.requests += data.startswith(METHODS)
        self.delayed.append(data)
        self.proxy.loop.call_later(self.proxy.seconds, self.send_oldest)

    def send_oldest(self) -> None:
        data = self.delayed.popleft()
        if self.upstream and not self.upstream.is_closing():
            self.upstream.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.upstream:
            self.upstream.close()


class _FromServer(asyncio.Protocol):
    def __init__(self, client: asyncio.Transport) -> None:
        self.client = client

    def data_received(self, data: bytes) -> None:
        self.client.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.client.close()
