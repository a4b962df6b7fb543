"""Tables of metrics, for the terminal and as CSV."""

import csv
import io
import math
from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.table import Table

from runner.core.files import atomic_write


def table(text_headings: Iterable[str], number_headings: Iterable[str] = ()) -> Table:
    """An empty table for the terminal: columns of text, then right-aligned ones of numbers."""
    result = Table(box=box.SIMPLE_HEAD)
    for heading in text_headings:
        result.add_column(heading, overflow="fold")
    for heading in number_headings:
        result.add_column(heading, justify="right", overflow="fold")
    return result


def format_number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}"


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with atomic_write(path) as file:
        file.write(csv_bytes(rows))


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue().encode()


def _csv_cell(value: object) -> object:
    """NaN becomes empty, and text is escaped if a spreadsheet would take it for a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if isinstance(value, float) and math.isnan(value) else value
