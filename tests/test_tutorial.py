"""The tutorial's files and commands, as its page has them, at a small budget."""

import re
import shlex
from pathlib import Path

import pytest

from runner.cli import report
from tests.fakes.harness import ROOT, run

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
SMALL = "flow.envs=2 flow.steps=64 flow.test_every=32 flow.test_episodes=2"


def write_files():
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.S):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def commands(program):
    lines = re.findall(rf"^\$ {program} (.+)$", PAGE.replace("\\\n", ""), re.M)
    return [re.sub(r"flow\.steps=\d+", SMALL, line) for line in lines]


def test_the_new_loss_runs_and_logs_its_curve():
    write_files()
    trial, _ = commands("marl-run")
    assert run(trial).last("train/red/penalty") > 0


@pytest.mark.more
def test_the_sweep_and_its_report_give_the_figures_and_the_table():
    write_files()
    _, sweep = commands("marl-run")
    assert len(run(sweep).folders) == 18
    (line,) = commands("marl-report")
    assert report.main(shlex.split(line)) == 0

    for file in re.findall(r"paper/[\w.]+\w", PAGE):
        assert Path(file).stat().st_size, file
    lines = re.findall(r"^\|(.*)\|$", Path("paper/table.md").read_text(), re.M)
    header, _, *rows = [[cell.strip() for cell in line.split("|")] for line in lines]
    assert header == ["Task", "IPPO", "MAPPO", "SPO (ours)"]
    assert [row[0] for row in rows] == ["Spread", "Foraging"]
