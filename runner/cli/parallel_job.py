"""What a sweep's job needs when it runs beside others: a share of the cores, and marked output."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO

from runner.config.limits import using_cores
from runner.reporting.terminal import escape_what_cannot_be_shown


@contextmanager
def parallel_job(
    job_number: int, job_cores: int, path_replacement: tuple[str, str] = ("", "")
) -> Iterator[None]:
    """Limit the cores of a job that runs beside others, and prefix its output with its number.

    In that output, the first path of `path_replacement` is shown as the second.
    """
    prefix = f"[{job_number}] "
    escape_what_cannot_be_shown(sys.stdout)
    with (
        using_cores(job_cores),
        redirect_stdout(_PrefixedOutput(sys.stdout, prefix, path_replacement)),
        redirect_stderr(_PrefixedOutput(sys.stderr, prefix, path_replacement)),
    ):
        yield


class _PrefixedOutput(io.TextIOBase):
    """A text stream that passes on whole lines, each with a prefix.

    It is not a terminal, so a run shows its progress as plain lines.
    """

    def __init__(self, stream: TextIO, prefix: str, replacement: tuple[str, str]) -> None:
        self.stream = stream
        self.prefix = prefix
        self.replacement = replacement
        self.pending = ""  # a line that has not ended yet

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return getattr(self.stream, "encoding", None) or "utf-8"

    def write(self, text: str) -> int:
        *lines, self.pending = (self.pending + text.replace(*self.replacement)).split("\n")
        prefixed = [f"{self.prefix}{line.rstrip()}\n" for line in lines if line.strip()]
        self.stream.write("".join(prefixed))
        self.stream.flush()
        return len(text)

    def fileno(self) -> int:
        return self.stream.fileno()
