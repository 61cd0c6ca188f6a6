"""A proxy handler that misbehaves at random, as networks and overloaded servers do."""

import random
import threading
import time
from collections import Counter
from enum import Enum, auto

from .proxy import Proxy, Request, Response


class Fault(Enum):
    THROTTLE = auto()
    """503, and the server never sees the request."""
    DELAY = auto()
    CUT_REQUEST = auto()
    """The connection is cut, and the server never sees the request."""
    CUT_REPLY = auto()
    """The server acts, and the connection is cut half way through its reply."""
    APPLY_THEN_504 = auto()
    LAND_LATE = auto()
    """The server sees the request only after its caller has timed out."""


READ_FAULTS = (Fault.THROTTLE, Fault.DELAY, Fault.CUT_REQUEST, Fault.CUT_REPLY)


class Faults:
    """Disturbs a share of the reads and a share of the writes that pass through a proxy.

    The seed fixes the fate of the nth read and of the nth write. Which request is the nth depends
    on the client's threads.
    """

    def __init__(self, proxy: Proxy, seed: str, reads: float, writes: float) -> None:
        self.injected: Counter[Fault] = Counter()
        self._forward = proxy.forward
        self._reads = (random.Random(f"{seed} reads"), reads, READ_FAULTS)
        self._writes = (random.Random(f"{seed} writes"), writes, tuple(Fault))
        self._late: list[tuple[int, Request]] = []
        self._seen = 0
        self._lock = threading.Lock()

    def __call__(self, request: Request) -> Response | None:
        dice, share, faults = self._reads if request.method in ("GET", "HEAD") else self._writes
        with self._lock:
            self._seen += 1
            fault = dice.choice(faults) if dice.random() < share else None
            if fault:
                self.injected[fault] += 1
            if fault is Fault.LAND_LATE:
                # It lands just before one of the client's next requests, or after the last.
                self._late.append((self._seen + dice.choice((1, 2, 3, 5, 8, 1000)), request))
            due = [late for turn, late in self._late if turn <= self._seen]
            self._late = [(turn, late) for turn, late in self._late if turn > self._seen]
        for late in due:
            self._forward(late)
        return self.inject(fault, request) if fault else self._forward(request)

    def inject(self, fault: Fault, request: Request) -> Response | None:
        match fault:
            case Fault.THROTTLE:
                return Response(503, b"slow down")
            case Fault.DELAY:
                time.sleep(0.05)
                return self._forward(request)
            case Fault.CUT_REQUEST:
                return None
            case Fault.CUT_REPLY:
                response = self._forward(request)
                response.cut_short = True
                return response if response.body else None
            case Fault.APPLY_THEN_504:
                self._forward(request)
                return Response(504, b"gateway timeout")
            case Fault.LAND_LATE:
                request.wait_until_abandoned()
                return None

    def land_late_requests(self) -> None:
        """Deliver whatever is still held back."""
        with self._lock:
            held, self._late = self._late, []
        for _, request in held:
            self._forward(request)
