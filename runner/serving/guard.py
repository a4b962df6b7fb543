"""Refuses requests from web pages, without the token, or with a body over the limits."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from runner.serving.refusal import RefusalError
from runner.serving.settings import TOKEN_VARIABLE, Settings, is_loopback

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Message, Receive, Send], Awaitable[None]]

OPEN_PAGES = "/docs", "/openapi.json"  # a browser cannot send a token for them
BODY = "marl.body"  # the key of the ASGI scope under which a route finds the whole body
DRAIN_SECONDS = 1.0


class Guard:
    """ASGI middleware that checks each request's sender, and reads its body into the scope."""

    def __init__(self, app: App, settings: Settings) -> None:
        self.app = app
        self.settings = settings
        self._last_good_host: str | None = None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        try:
            self._check_sender(headers, scope["method"], scope["path"])
            if scope["method"] == "POST":
                scope[BODY] = await self._read_body(headers, receive)
        except RefusalError as refusal:
            await _refuse(refusal, send, receive)
        else:
            await self.app(scope, receive, send)

    def _check_sender(self, headers: Mapping[bytes, str], method: str, path: str) -> None:
        host = headers.get(b"host", "")
        token = self.settings.token
        # A page can have its own name lead to this machine (DNS rebinding), but it has no token.
        if token is None and host != self._last_good_host:
            if not _names_loopback(host):
                raise RefusalError(
                    403,
                    "Host",
                    "should be localhost or a loopback address. For other names, give the server "
                    f"a token in {TOKEN_VARIABLE}.",
                )
            self._last_good_host = host
        # A browser names the page behind every POST.
        if b"origin" in headers:
            raise RefusalError(403, "Origin", "is of a web page, and none may use this server.")
        if method != "GET" and b"sec-fetch-site" in headers:
            raise RefusalError(403, "Sec-Fetch-Site", "says that a web page has sent this.")
        if headers.get(b"sec-fetch-dest", "document") not in ("document", "empty"):
            raise RefusalError(403, "Sec-Fetch-Dest", "says that another page would embed this.")
        if token is not None and not (method == "GET" and path in OPEN_PAGES):
            scheme, _, given = headers.get(b"authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
            if not (is_right and scheme.lower() == "bearer"):
                raise RefusalError(
                    401, "Authorization", "should be `Bearer TOKEN`, with its token."
                )

    async def _read_body(self, headers: Mapping[bytes, str], receive: Receive) -> bytes:
        settings = self.settings
        # A page may send forms and plain text anywhere, but JSON only where it is invited.
        content_type = headers.get(b"content-type", "")
        length = headers.get(b"content-length", "0")
        has_body = length != "0" or b"transfer-encoding" in headers
        if (has_body or content_type) and not _is_json(content_type):
            problem = "should be application/json, as with `curl --json`."
            raise RefusalError(415, "Content-Type", problem)
        if length.isdecimal() and int(length[:20]) > settings.max_body:
            raise self._too_large()
        body = bytearray()
        try:
            async with asyncio.timeout(settings.idle_timeout):
                while True:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise RefusalError(408, "body", "was broken off.")
                    body += message.get("body", b"")
                    if len(body) > settings.max_body:  # a chunked one states no length
                        raise self._too_large()
                    if not message.get("more_body"):
                        break
        except TimeoutError:
            raise RefusalError(408, "body", f"took over {settings.idle_timeout:g} s.") from None
        return bytes(body)

    def _too_large(self) -> RefusalError:
        key = self.settings.key_of("max_body")
        return RefusalError(413, "body", f"is over {self.settings.max_body:,} bytes. Raise {key}.")


def _names_loopback(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _is_json(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower() == "application/json"


async def _refuse(refusal: RefusalError, send: Send, receive: Receive) -> None:
    """Send the refusal, and close the connection, as the request may not have been read."""
    body = refusal.body
    headers = {"content-type": "application/json", "content-length": str(len(body))}
    headers |= refusal.headers | {"connection": "close"}
    raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": refusal.status, "headers": raw_headers})
    await send({"type": "http.response.body", "body": body, "more_body": True})
    if refusal.status != 408:
        # To close on a client that is still sending would lose the answer, so drop its bytes first.
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while (await receive()).get("more_body"):
                    pass
    await send({"type": "http.response.body", "body": b""})
