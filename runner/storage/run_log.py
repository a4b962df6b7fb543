"""The handler that writes `run.log`."""

import logging
from contextlib import suppress
from pathlib import Path

from runner.core.files import writing

LINE = "%(asctime)s %(levelname)s %(name)s: %(message)s"


class RunLog(logging.FileHandler):
    """A file handler that raises on a full disk, where Python's own would print a traceback."""

    def __init__(self, path: Path) -> None:
        with writing(path):
            super().__init__(path, encoding="utf-8")
        self.setFormatter(logging.Formatter(LINE))
        self._has_failed = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self._has_failed:
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """It is called while the error is being handled, which `raise` therefore raises again."""
        try:
            with writing(self.baseFilename):
                raise
        except OSError:
            self._has_failed = True
            raise
        except Exception:  # such as a wrong format string in a user's call
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):  # each line was flushed, so only one that has failed is left
            super().close()
