"""What holds for every logger."""

import csv
import json
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from runner.cli import report
from runner.engine.loggers.setup import group_name
from runner.storage.logger_record import LoggerRecord
from tests.fakes.actors import run_actors_locally
from tests.fakes.commands import until
from tests.fakes.harness import (
    BRIEF,
    ROOT,
    attempt,
    compose,
    eager,
    interrupted,
    killed,
    options,
    refusal,
    resume,
    run,
)
from tests.fakes.loggers import calls
from tests.flows.test_every_flow import SETTINGS

GAME = "env=rock_paper_scissors team=random"
LINE = f"{GAME} {BRIEF} flow.log_every=40"
DIARY = "logger=custom logger.backend=tests.fakes.loggers:Diary"


def untimed(line):
    return {tag: value for tag, value in line.items() if not tag.startswith(("time/", "seconds"))}


def written(folder):
    lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [untimed({tag: line[tag] for tag in line if tag != "format"}) for line in lines]


def sent(file="diary.jsonl"):
    return [untimed({"steps": steps, **metrics}) for _, steps, metrics in calls("log", file)]


def stored_logger(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())["logger"]


def test_it_gets_every_point_and_changes_nothing_of_the_run(capfd):
    line = f"env=rock_paper_scissors {eager('ippo')} {BRIEF} flow.log_every=40"
    handler = signal.getsignal(signal.SIGINT)
    plain, logged = run(line), run(f"{line} {DIARY} +logger.fault=meddles")
    assert sent() == written(logged.folder) == written(plain.folder)
    assert logged.hashes == plain.hashes
    assert calls("finish")[0][1] == logged.summary
    assert ("The diary is [open]." in logged.out, logged.err) == (True, "")
    assert ("Noise" in (logged.folder / "logger.log").read_text(), *capfd.readouterr()) == (
        True,
        "",
        "",
    )
    assert signal.getsignal(signal.SIGINT) is handler
    assert "logger" not in logged.folder.name


@pytest.mark.more
@pytest.mark.parametrize("flow", options("flow"))
def test_it_works_in_every_flow(flow, monkeypatch):
    run_actors_locally(monkeypatch)
    game = f"env=rock_paper_scissors {eager('ippo')}"
    result = run(f"{game} flow={flow} {SETTINGS.get(flow, BRIEF)} {DIARY}")
    assert sent() == written(result.folder)
    assert calls("finish")[0][1] == result.summary


FAULTS = {
    "raises": "has failed (ConnectionError: No route)",
    "prompts": "has failed (EOFError",
    "dies": "has died with the exit status -9",
    "hangs": "logger.timeout=2 s",
    "lags": "has not finished within 2 s",
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.make_test("raises")
def test_a_fault_gives_one_warning_and_a_resume_sends_the_rest(fault):
    line = f"{LINE} {DIARY} +logger.fault={fault}"
    if fault in ("hangs", "lags"):
        line += " logger.timeout=2"
    if fault == "hangs":  # the run outlasts the time-out
        line += " flow.callbacks=[tests.engine.loggers.test_loggers:AwaitsTheTimeOut]"
    result = run(line)
    assert (result.summary["status"], result.err.count("\n")) == ("finished", 1)
    assert FAULTS[fault] in result.err
    assert len(sent()) < len(written(result.folder))
    Path("mended").touch()
    assert resume(result.folder, "logger.timeout=60").err == ""
    assert sent() == written(result.folder)
    assert len({start[0] for start in calls("start")}) == 1


class AwaitsTheTimeOut:
    def on_test(self, test):
        until(lambda: "most recent call first" in (test.folder / "logger.log").read_text())


@pytest.mark.parametrize(("stop", "status"), [(interrupted, "interrupted"), (killed, "failed")])
@pytest.mark.make_test("interrupted-interrupted")
def test_a_resume_repeats_no_point_and_no_video(stop, status):
    game = "env=spread env.agents=2 env.max_steps=3 team=random flow.video=true"
    folder = stop(f"{game} {DIARY}")
    resume(folder)
    assert sent() == written(folder)
    assert [call[1:] for call in calls("video")] == [(steps, "GIF") for steps in range(0, 301, 60)]
    assert [summary["status"] for _, summary in calls("finish")] == [status, "finished"]
    assert len({start[:2] for start in calls("start")}) == 1


@pytest.mark.more
def test_it_is_told_of_a_run_that_fails():
    Path("bad.py").write_text("class Bad:\n    def on_test(self, test):\n        raise KeyError")
    assert attempt(f"{LINE} {DIARY} flow.callbacks=[bad.py:Bad]").status == 1
    assert calls("finish")[0][1]["status"] == "failed"


@pytest.mark.more
def test_a_resume_adds_changes_and_removes_the_logger_of_an_old_run():
    shutil.copytree(ROOT / "tests" / "format_1", "old")
    diary = f"logger=custom logger.backend={ROOT}/tests/fakes/loggers.py:Diary"
    first, second = Path("first.jsonl").resolve(), Path("second.jsonl").resolve()
    resume("old", f"{diary} +logger.file={first}")
    assert sent(first) == written("old")

    Path("my/logger").mkdir(parents=True)
    keys = f"backend: tests.fakes.loggers:Diary\nfile: {second}\nat: ${{flow.envs}}"
    Path("my/logger/mine.yaml").write_text(keys)
    assert "keys have changed" in resume("old", "--config-dir my logger=mine").out
    assert stored_logger("old")["at"] == 2
    assert sent(second) == written("old")
    assert calls("start", first)[0][0] != calls("start", second)[0][0]

    Path("old/config.backup.yaml").unlink()
    resume("old", "logger=none flow.steps=220")
    assert (stored_logger("old"), len(calls("start", second))) == ({"backend": None}, 1)


def test_a_copy_of_a_folder_gets_a_new_id_and_a_moved_one_keeps_its_own():
    def record(name):
        return LoggerRecord(Path(name).resolve(), {"backend": "a->B"}, "group")

    original = record("original")
    original.note_sent(10, ["a"])
    original.note_sent(10, ["b"])
    shutil.copytree("original", "copy")
    copy = record("copy")
    assert (copy.id != original.id, "is a copy of" in copy.notice) == (True, True)
    assert not copy.was_sent(0, ["a"])

    Path("original").rename("moved")
    moved = record("moved")
    assert (moved.id, moved.notice) == (original.id, None)
    points = [(9, "c"), (10, "a"), (10, "b"), (10, "c"), (11, "a")]
    assert [moved.was_sent(steps, [tag]) for steps, tag in points] == [True] * 3 + [False] * 2

    Path("moved/logger.json").write_text("{")
    assert "is damaged" in record("moved").notice


def test_runs_share_a_group_if_only_their_seeds_or_machines_differ():
    config = compose("env=spread team=ippo")
    settings = {"seed": 0, "env": "spread", "team": "ippo", "flow": "train_test", "team.lr": 0.5}
    name = group_name(config, settings)
    assert name[:-8] == "spread ippo lr=0.5 "
    alike = {"seed": 1, "threads": 2, "logger": {"project": "other"}}
    assert group_name(config | alike, settings | {"seed": 1, "logger.project": "other"}) == name
    assert group_name(config | {"team": config["team"] | {"gamma": 0.1}}, settings) != name


@pytest.mark.more
def test_a_sweep_is_resumed_with_another_logger_and_is_still_one_method():
    Path("armed").touch()
    strike = "flow.callbacks=[{callback:tests.fakes.teams:Strike,steps:100,name:SIGTERM}]"
    line = f"-m {LINE} flow.test_every=100 seed=0,1 {strike} hydra.sweep.dir=sweep"
    assert attempt(f"{line} {DIARY} +logger.fault=meddles").status == 130
    run(f"resume=sweep {DIARY} +logger.file=later.jsonl")
    starts = calls("start", "later.jsonl")
    assert [len({start[index] for start in starts}) for index in (0, 1)] == [2, 1]  # ids, groups
    assert all("fault" not in config["logger"] for *_, config in starts)

    assert len(run(line.replace("seed=0,1", "seed=0,1,2")).folders) == 1
    assert report.main(["sweep", "--out", "report"]) == 0
    rows = csv.DictReader(Path("report/results.csv").read_text().splitlines())
    assert [(row["method"], row["counted"]) for row in rows] == [("random", "True")] * 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("logger=wanbd", "Did you mean wandb?"),
        ("logger.project=a", "Add logger=wandb"),
        ("logger=custom", "has no class"),
        ("logger=wandb +logger.api_key=a", "no such key"),
        ("logger=wandb logger.timeout=0", "logger.timeout=0 should be greater"),
        ("logger=custom logger.backend=tests.fakes.teams:StopAt", "Derive it from runner.Logger"),
        ("logger=custom logger.backend=tests.fakes.loggers:OpensTooEarly", "in its method start"),
    ],
)
@pytest.mark.make_test("logger=custom-has no class")
def test_bad_keys_are_refused(line, words):
    assert words in refusal(f"{LINE} {line}")


def test_the_example_keeps_a_run_in_its_database():
    example = f"logger=custom logger.backend={ROOT}/docs/examples/my_logger.py:Database"
    result = run(f"{LINE} seed=3 {example}")
    with closing(sqlite3.connect("runs.db")) as db:
        assert db.execute("SELECT seed, status FROM runs").fetchall() == [(3, "finished")]
        points = db.execute("SELECT steps, value FROM points WHERE tag = 'train/red/return'")
        assert dict(points) == result.curve("train/red/return")
