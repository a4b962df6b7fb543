"""The answer to a request that is turned down."""

import json
import reprlib
from typing import Any

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel = 2


class RefusalError(Exception):
    """A request is refused. `field` is the part at fault, such as `observations.agent_0`."""

    def __init__(self, status: int, field: str | None, problem: str) -> None:
        super().__init__(problem if field is None else f"{field} {problem}")
        self.status = status
        self.field = field

    @property
    def body(self) -> bytes:
        return json.dumps({"detail": str(self), "field": self.field}).encode()

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"www-authenticate": "Bearer"}
        return {"retry-after": "1"} if self.status in (429, 503) else {}


def invalid(field: str, problem: str) -> RefusalError:
    """The refusal of a field whose value does not fit."""
    return RefusalError(422, field, problem)


def brief(value: Any) -> str:
    """A value of the request, short enough for a message."""
    return "null" if value is None else _BRIEF.repr(value)


def brief_key(key: object) -> str:
    """A key of the request, short enough for the name of a field."""
    return str(key)[:100]
