"""Where a server listens, its limits, and its token."""

import errno
import ipaddress
import os
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass, field

from runner.core.errors import InputError

TOKEN_VARIABLE = "MARL_TOKEN"  # so that it is in no config, log or list of processes
BACKLOG = 2048  # connections that may wait to be accepted


def read_token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{TOKEN_VARIABLE} must fit into an HTTP header. Use ASCII letters, digits and "
            "punctuation, without spaces."
        )
    return token or None


@dataclass(frozen=True)
class Settings:
    """A server's address, limits and token. The defaults are those of `marl-serve`."""

    host: str = "127.0.0.1"
    port: int = 8000
    max_body: int = 4 << 20  # bytes
    max_episodes: int = 10_000  # that are open at a time
    idle_timeout: float = 60.0  # seconds
    token: str | None = field(default_factory=read_token, repr=False)
    # How the user sets one of these, for messages: `--max-body` for "max_body".
    key_of: Callable[[str], str] = field(default=lambda name: f"--{name.replace('_', '-')}")


def is_loopback(host: str) -> bool:
    """Whether it is localhost or a loopback address. Names are not resolved: that can change."""
    if host.lower() == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(settings: Settings) -> socket.socket:
    """The server's socket. Connections to it wait until the server runs."""
    host, port = settings.host, settings.port
    host_key, port_key = settings.key_of("host"), settings.key_of("port")
    if not (is_loopback(host) or settings.token):
        raise InputError(
            f"{host_key}={host} would let other machines in, so it needs a token. Put a long "
            f"random text into the environment variable {TOKEN_VARIABLE}, or use 127.0.0.1."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = "127.0.0.1" if host.lower() == "localhost" else host
    try:
        listener = socket.create_server((address, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None)
        if number == errno.EADDRINUSE:
            problem = f"{port_key}={port} is in use. Stop what listens there, or pick another"
        elif number == errno.EACCES:
            problem = f"{port_key}={port} is not allowed for this user. Pick one above 1023"
        else:
            problem = f"{host_key}={host} is no address of this machine. Give one that it has"
        raise InputError(f"{problem}.") from None
    # Its connections inherit this. Without it, the body of each answer would be held back 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
