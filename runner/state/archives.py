"""Files that carry the format's number: JSON, and numpy archives with a JSON header.

Every member of an archive has a CRC-32, and nothing is pickled.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner.core.files import atomic_write
from runner.core.trees import Array
from runner.state.formats import FORMAT, refuse_later_format


class DamagedError(Exception):
    """The file is no archive, or not a whole one."""


def write_archive(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **header})
    with atomic_write(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_archive(path: Path, source: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays. `source` names the file in messages."""
    try:
        if not path.stat().st_size:
            raise ValueError("it is empty")
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if archive.zip is None or archive.zip.testzip() is not None:
                raise ValueError("its checksum is wrong")
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        stored_format = int(header["format"])
    except Exception as error:  # damage can raise nearly anything in zipfile and numpy
        raise DamagedError(str(error)) from None
    refuse_later_format(stored_format, source)
    return header, arrays


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT} | content, indent=2, ensure_ascii=False, allow_nan=False)
    with atomic_write(path) as file:
        file.write(f"{text}\n".encode())
