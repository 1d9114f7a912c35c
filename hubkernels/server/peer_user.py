"""Whether the other end of a loopback connection belongs to the user who runs the hub."""

import ipaddress
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

Address = tuple[str, int]

_LOOKS = 3  # Linux may skip a row of its table when other connections end while we read it.


def is_own_user(client: Address, server: Address) -> bool:
    """False also if the system does not tell, or the client has closed its socket."""
    own_connections = _from_linux if sys.platform == "linux" else _from_processes
    wanted = (_plain(*client), _plain(*server))
    return any(wanted in own_connections() for _ in range(_LOOKS))


def _from_linux() -> Iterator[tuple[Address, Address]]:
    for table in Path("/proc/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            _, local, remote, *_, user, _, inode = row.split()[:10]
            # A closed socket has no inode, and is listed as root's whoever had it.
            if int(user) == os.geteuid() and inode != "0":
                yield _decoded(local), _decoded(remote)


def _from_processes() -> Iterator[tuple[Address, Address]]:
    user = psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp") if process.username() == user else ():
                if connection.laddr and connection.raddr:
                    yield _plain(*connection.laddr), _plain(*connection.raddr)


def _decoded(text: str) -> Address:
    """Linux writes an address as 32-bit words in the machine's byte order, such as 0100007F:223D."""
    host, _, port = text.partition(":")
    words = [int(host[start : start + 8], 16).to_bytes(4, sys.byteorder) for start in range(0, len(host), 8)]
    return _plain(b"".join(words), int(port, 16))


def _plain(host: str | bytes, port: int) -> Address:
    """An IPv6 socket that talks to 127.0.0.1 calls it ::ffff:127.0.0.1."""
    address = ipaddress.ip_address(host)
    return str(getattr(address, "ipv4_mapped", None) or address), port
