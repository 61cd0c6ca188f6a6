"""BigQuery's two endpoints, with a log of the calls and hooks that disturb them."""

import itertools
import queue
import threading
from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self

import grpc
from grpc import StatusCode
from grpc_status import rpc_status

from ..proxy import Proxy, Request, Response
from ..servers import HOST
from .wire import METHODS, RPCS, Backend, Refusal, route

_UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]

Hook = Callable[[Any, Callable[[], Any]], Any]
"""Takes a request and a function that applies it. Returns the reply, or raises a `Refusal`.

A hook on `AppendRows` sees each request of a connection. One on `ReadRows` returns an iterator.
One on a REST method may return None, which cuts the connection.
"""


def refuse(code: StatusCode, message: str = "injected fault") -> Hook:
    def hook(request: Any, apply: Callable[[], Any]) -> NoReturn:
        raise Refusal(code, message)

    return hook


def lose_reply(request: Any, apply: Callable[[], Any]) -> None:
    apply()
    if not isinstance(request, Request):
        raise Refusal(StatusCode.UNAVAILABLE, "the reply was lost")


def cut_after(responses: int, code: StatusCode = StatusCode.UNAVAILABLE) -> Hook:
    """Ends a `ReadRows` call that has more responses than that."""

    def hook(request: Any, apply: Callable[[], Any]) -> Iterator[Any]:
        for sent, response in enumerate(apply()):
            if sent == responses:
                raise Refusal(code, "the stream was cut")
            yield response

    return hook


@dataclass
class Call:
    method: str
    request: Any
    reply: Any = None
    """The backend's, even if a hook then withheld it."""


class Gateway:
    def __init__(self, backend: Backend, record: bool = True) -> None:
        self.log: list[Call] = []
        self.most_connections = 0
        """The peak number of open append connections."""
        self._backend, self._record = backend, record
        self._connections = 0
        self._hooks: dict[str, tuple[Hook, Container[int] | None, Iterator[int]]] = {}
        self._failures: list[Exception] = []
        self._lock = threading.Lock()
        self._http = Proxy(upstream="")
        self._http.handler = self._rest
        self.rest_address = self._http.address

    def __enter__(self) -> Self:
        self._http.__enter__()
        self._listen(f"{HOST}:0")
        return self

    def __exit__(self, *_: object) -> None:
        self._grpc.stop(0).wait()
        self._http.__exit__()
        if self._failures:
            raise RuntimeError("a hook or the backend failed") from self._failures[0]

    def on(self, method: str, hook: Hook, turns: Container[int] | None = None) -> None:
        """Give a hook the calls of a method: all, or those with these numbers, from 1 on."""
        if method not in METHODS:
            raise ValueError(f"no method named {method}")
        self._hooks[method] = (hook, turns, itertools.count(1))

    def calls(self, method: str) -> list[Call]:
        return [call for call in self.log if call.method == method]

    def requests(self, method: str) -> list[Any]:
        return [call.request for call in self.calls(method)]

    def cut_connections(self) -> None:
        """Close every gRPC socket, as a restart of the server would."""
        self._grpc.stop(0).wait()
        self._listen(self.grpc_address)

    def _listen(self, address: str) -> None:
        self._grpc = grpc.server(ThreadPoolExecutor(1024), options=_UNLIMITED)
        for method, (service, request, _) in RPCS.items():
            if method == "AppendRows":
                handler = partial(grpc.stream_stream_rpc_method_handler, self._append_rows)
            elif method == "ReadRows":
                handler = partial(grpc.unary_stream_rpc_method_handler, self._read_rows)
            else:
                handler = partial(grpc.unary_unary_rpc_method_handler, partial(self._unary, method))
            handlers = {method: handler(request.FromString, _serialize)}
            self._grpc.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service, handlers)]
            )
        self.grpc_address = f"{HOST}:{self._grpc.add_insecure_port(address)}"
        self._grpc.start()

    def _arrived(self, method: str, request: Any) -> Call:
        call = Call(method, request)
        if self._record:
            self.log.append(call)
        return call

    def _answer(self, call: Call, backend: Callable[[Any], Any]) -> Any:
        def apply() -> Any:
            call.reply = backend(call.request)
            return call.reply

        if call.method in self._hooks:
            hook, turns, counter = self._hooks[call.method]
            if turns is None or next(counter) in turns:
                return hook(call.request, apply)
        return apply()

    def _rest(self, request: Request) -> Response | None:
        self._http.requests.clear()
        try:
            return self._answer(self._arrived(route(request)[0], request), self._backend.rest)
        except Refusal as refusal:
            return refusal.http()

    @contextmanager
    def _statuses(self, context: Any) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            context.abort_with_status(rpc_status.to_status(refusal.status()))
        except Exception as failure:
            self._failures.append(failure)
            raise

    def _unary(self, method: str, request: Any, context: Any) -> Any:
        with self._statuses(context):
            call = self._arrived(method, request)
            return self._answer(call, partial(self._backend.unary, method))

    def _read_rows(self, request: Any, context: Any) -> Iterator[Any]:
        with self._statuses(context):
            yield from self._answer(self._arrived("ReadRows", request), self._backend.read_rows)

    def _append_rows(self, requests: Iterator[Any], context: Any) -> Iterator[Any]:
        # Requests are taken as they come, so that the log shows what a client has in flight.
        waiting: queue.SimpleQueue[Call | None] = queue.SimpleQueue()

        def receive() -> None:
            try:
                for request in requests:
                    waiting.put(self._arrived("AppendRows", request))
            except grpc.RpcError:
                pass  # The client has gone.
            finally:
                self._count_connection(-1)
                waiting.put(None)

        self._count_connection(1)
        threading.Thread(target=receive, daemon=True).start()
        with self._statuses(context), self._backend.connect() as append:
            while call := waiting.get():
                yield self._answer(call, append)

    def _count_connection(self, change: int) -> None:
        with self._lock:
            self._connections += change
            self.most_connections = max(self.most_connections, self._connections)


def _serialize(message: Any) -> bytes:
    return message if isinstance(message, bytes) else message.SerializeToString()


def channel(address: str) -> Any:
    return grpc.insecure_channel(address, [*_UNLIMITED, ("grpc.enable_http_proxy", 0)])


class Remote:
    """A backend that forwards to the emulator.

    Calls take turns, reads apart: those that overlap there can fail with a conflict of DuckDB's,
    so that the loser of a race to create a table gets 400 and not 409.
    """

    def __init__(self, rest_address: str, grpc_address: str) -> None:
        self._turn = threading.Lock()
        self._stack = ExitStack()
        self._http = self._stack.enter_context(Proxy(rest_address))
        self._channel = self._stack.enter_context(channel(grpc_address))

    def close(self) -> None:
        self._stack.close()

    def rest(self, request: Request) -> Response:
        with self._turn:
            return self._http.forward(request)

    def unary(self, method: str, request: Any) -> Any:
        with self._turn, _as_refusal():
            return self._stub(self._channel.unary_unary, method)(request)

    def read_rows(self, request: Any) -> Iterator[Any]:
        with _as_refusal():
            yield from self._stub(self._channel.unary_stream, "ReadRows")(request)

    @contextmanager
    def connect(self) -> Iterator[Callable[[Any], Any]]:
        requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        replies = self._stub(self._channel.stream_stream, "AppendRows")(iter(requests.get, None))

        def append(request: Any) -> Any:
            with self._turn, _as_refusal():
                requests.put(request)
                return next(replies)

        try:
            yield append
        finally:
            requests.put(None)

    def _stub(self, kind: Any, method: str) -> Any:
        service, _, reply = RPCS[method]
        return kind(f"/{service}/{method}", _serialize, reply.FromString)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise Refusal(error.code(), error.details()) from error
