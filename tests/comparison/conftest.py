import csv
import shlex
from pathlib import Path

import pytest

from runner.cli.report import main
from runner.comparison import figures


@pytest.fixture
def report(capsys, monkeypatch, request):
    """Runs the command, and gives what it has printed and the rows of one of its CSV files."""
    if not request.node.get_closest_marker("whole_endings"):
        monkeypatch.setattr(figures, "figures", lambda study: [])

    def call(line="outputs", status=0, file="results.csv"):
        assert main(shlex.split(line)) == status
        printed, table = capsys.readouterr(), Path("report", file)
        rows = list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []
        return printed.out + printed.err, rows

    return call
