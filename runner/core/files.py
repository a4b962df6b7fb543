"""Writing files, so that a crash or a full disk leaves the old file or the new one, never half."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from runner.core.errors import WriteError

REPLACE_WAITS = 0.01, 0.1, 0.5, 1.0, 3.0  # in seconds, between the attempts to replace a file


@contextmanager
def writing(target: Path | str) -> Iterator[None]:
    """Within it, a full or read-only disk raises a `WriteError` that names `target`."""
    try:
        yield
    except OSError as error:
        if write_error := WriteError.behind(error, target):
            raise write_error from None
        raise


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file, which replaces `path` once it is completely written."""
    temporary = path.with_name(f".{path.name}.partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(temporary, path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _replace(source: Path, target: Path) -> None:
    """Rename with retries, as Windows refuses while another program is reading the target."""
    for seconds in REPLACE_WAITS:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(seconds)
    source.replace(target)


def is_device_name(name: str) -> bool:
    """Whether Windows takes the name for a device, so that no file can have it."""
    stem = name.partition(".")[0]
    return re.fullmatch(r"con|prn|aux|nul|(com|lpt)[1-9]", stem, re.IGNORECASE) is not None
