"""Asking after the other workers, once one has failed to answer."""

import socket
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto

from ..console import listing

_SECONDS = 3
# How an HTTP/2 client begins: the preface, and an empty SETTINGS frame. A gRPC server that is running replies.
_CLIENT_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


class _State(Enum):
    RUNNING = auto()
    FROZEN = auto()
    GONE = auto()


def lost_peers(addresses: tuple[str, ...], own_index: int) -> str:
    """Says which other workers are frozen or gone. It is empty if all are running."""
    others = {f"worker {index} ({address})": address for index, address in enumerate(addresses) if index != own_index}
    with ThreadPoolExecutor(64) as threads:
        states = dict(zip(others, threads.map(_state_of, others.values())))

    # A frozen worker comes first, since others may have left because of it.
    meanings = {_State.FROZEN: "is frozen", _State.GONE: "cannot be reached: it died, gave up or never started"}
    findings = []
    for state, meaning in meanings.items():
        names = [name for name in states if states[name] is state]
        if names:
            findings.append(f"{listing(names)} {meaning}")
    return "; ".join(findings)


def _state_of(address: str) -> _State:
    """The kernel accepts a connection even for a process that is stopped, so only a reply shows that it runs."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=_SECONDS) as connection:
            connection.sendall(_CLIENT_PREFACE)
            try:
                return _State.RUNNING if connection.recv(1) else _State.GONE
            except TimeoutError:
                return _State.FROZEN
    except OSError:
        return _State.GONE
