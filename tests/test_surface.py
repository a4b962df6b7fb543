"""What a release offers keeps working: its names, signatures, flags, keys and stored files.

`surface.txt` may gain lines, and never loses one. To add what is new, run this file.
"""

import dataclasses
import inspect
import json
import re
import runpy
import shutil
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse
from pathlib import Path

import numpy as np
import pytest
import yaml

import runner
from runner import algorithms, client, learn, nets
from runner.cli import arguments, export, report, serve
from runner.config.options import GameOptions, TeamOptions
from runner.inference.standalone import StandalonePolicy
from tests.fakes.compiled_games import start_as_the_release_did
from tests.fakes.harness import BRIEF, ROOT, resume, run

SURFACE, STORED = Path(__file__).with_name("surface.txt"), Path(__file__).with_name("format_1")
# Constructors that take private types, and members whose names the manual has for other classes.
PRIVATE = re.compile(
    r"runner\.(learn\.Batch|nets\.(Network|StateNetwork|QMIXMixer))\("
    r"|.*(Actor\.(act|step)|JointPolicy\.(act|agents|choose|probabilities)|\.encode)(\(|$)"
)


def parameters(name, function):
    """A line for each, so that one can be added. Its place counts unless it must be named."""
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        position = "*" if parameter.kind == parameter.KEYWORD_ONLY else place
        yield f"{name}({position}: {parameter.name}{default})"


def exported(name, value, is_public=lambda member: not member.startswith("_")):
    if inspect.isfunction(value):
        yield from parameters(name, value)
        return
    built = "__init__" in vars(value) or issubclass(value, tuple)
    protocol = getattr(value, "_is_protocol", False)
    yield from parameters(name, value) if built and not protocol else [name]
    own_classes = [base for base in value.__mro__ if base.__module__.startswith("runner.")]
    for member, attribute in ChainMap(*map(vars, own_classes)).items():
        if not is_public(member) and member != "__call__":
            continue
        if inspect.isfunction(attribute):
            yield from parameters(f"{name}.{member}", attribute)
        elif hasattr(attribute, "__get__"):
            yield f"{name}.{member}"


def toolkit():
    """Of these classes, the members that the manual names are public, inherited ones too."""
    page = (ROOT / "docs" / "algorithms.md").read_text()
    public = re.sub(r"All else is private\..*?\n\n", "", page, flags=re.S)
    named = set(re.findall(r"`(?:\w*\.)?([a-z]\w*)(?:\([^`]*\))?`", public))
    for package in (algorithms, learn, nets):
        for name in package.__all__:
            assert f"`{name}" in page, f"docs/algorithms.md does not name {name}"
            yield from exported(
                f"{package.__name__}.{name}", getattr(package, name), named.__contains__
            )
    fields = [field.name for field in dataclasses.fields(learn.Batch)]
    yield from (f"runner.learn.Batch.{field}" for field in fields if field in named - {"groups"})


def keys(path):
    content = yaml.safe_load(path.read_text())
    yield from (key for key in content if key not in ("defaults", "hydra"))
    for entry in content.get("defaults", []):
        if isinstance(entry, dict):
            yield from (pick.split("@")[1] for pick in entry if pick.startswith("/"))
        elif entry != "_self_":
            name = entry.split("@")[0]
            parent = ROOT / "conf" / name[1:] if name[0] == "/" else path.parent / name
            yield from keys(parent.with_suffix(".yaml"))


def surface():
    for name in runner.__all__:
        yield from exported(f"runner.{name}", getattr(runner, name))
    yield from filterfalse(PRIVATE.match, toolkit())
    for name in client.__all__:
        yield from exported(f"runner.client.{name}", getattr(client, name))
    yield from (f"runner.load_policy().{name}" for name in vars(StandalonePolicy) if name[0] != "_")
    for parser in (arguments.parser(), export.parser(), report.parser(), serve.parser()):
        yield from (f"{parser.prog} {flag}" for flag in parser._option_string_actions)
    yield f"config: {' '.join(sorted(keys(ROOT / 'conf' / 'config.yaml')))}"
    for group, options in (("env", GameOptions), ("team", TeamOptions)):
        yield f"{group}=*: {' '.join(sorted(field.name for field in dataclasses.fields(options)))}"
    for group in ("env", "team", "dynamics", "flow", "schedule", "solver", "logger", "experiment"):
        for path in sorted((ROOT / "conf" / group).glob("*.yaml")):
            yield f"{group}={path.stem}: {' '.join(sorted(set(keys(path))))}".strip()


def promises(lines):
    """Each key of an option is a promise of its own."""
    for line in lines:
        option, colon, names = line.partition(":") if "(" not in line else (line, "", "")
        yield from [option, *(f"{option}{colon}{name}" for name in names.split())]


def test_all_that_was_offered_still_is_and_all_that_is_offered_is_on_record():
    recorded, offered = set(promises(SURFACE.read_text().splitlines())), set(promises(surface()))
    assert recorded - offered == set()
    assert offered - recorded == set()


def test_the_reference_of_keys_is_up_to_date_and_explains_every_key():
    page = (ROOT / "docs" / "keys.md").read_text()
    assert page == runpy.run_path(str(ROOT / "docs" / "write_keys.py"))["page"]()
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", page, re.M)
    offered = {promise.partition(":")[2] for promise in promises(surface()) if "(" not in promise}
    nested = {"", "learner", "model", "solver", "env", "flow", "loop", "schedule"}  # sections
    assert offered - nested - {key for key, meaning in rows if meaning} == set()


def test_a_run_starts_and_resumes_from_python():
    result = runner.run("env=tag", "team@blue=dqn", *BRIEF.split())
    assert result.summary["teams"] == run(f"env=tag team@blue=dqn {BRIEF}").summary["teams"]
    longer = runner.run(f"resume={result.folder}", "flow.steps=300")
    assert (longer.folder, longer.summary["steps"]) == (result.folder, 300)


def test_python_gets_errors_where_the_command_has_exit_statuses():
    with pytest.raises(runner.InputError, match="Did you mean tag"):
        runner.run("env=tga")
    with pytest.raises(runner.InputError, match="in a loop"):
        runner.run("-m", "seed=0,1")
    with pytest.raises(runner.TargetMissedError):
        runner.run("env=matrix", "flow.target=9", "flow.require_target=yes", *BRIEF.split())
    with ThreadPoolExecutor() as pool, pytest.raises(runner.InputError, match="main thread"):
        pool.submit(runner.run).result()


class TestARunOfFormat1:
    """It is MAPPO against DQN on tag, interrupted at step 100 of 200. Never write it anew."""

    @pytest.fixture(autouse=True)
    def copy(self):
        shutil.copytree(STORED, "old")

    def test_its_policies_play_as_they_did(self, monkeypatch):
        start_as_the_release_did(monkeypatch)
        stored = json.loads(Path("old/summary.json").read_text())["teams"]
        result = run("flow=evaluate team=saved team.load=old flow.envs=2 flow.test_episodes=2")
        for team, summary in stored.items():
            assert result.hashes[team] == summary["weights_sha256"]
            assert result.test(team) == pytest.approx(summary["test"], abs=1e-4)
        assert runner.load_policy("old", "blue", "best").act(np.zeros(14, np.float32)) in range(5)

    def test_its_policies_and_its_recording_can_be_learned_from(self):
        line = f"env=tag team=mappo team@blue=dqn team.hidden=[4] blue.hidden=[4] {BRIEF}"
        result = run(f"{line} team.load=old blue.load=old blue.recording=old blue.warmup=100")
        assert result.last("train/blue/updates") == 4  # one in 64 steps, from the first
        assert [len(episode.reward) for episode in runner.load_recording("old", "blue")] == [25] * 4

    def test_it_resumes_whole_and_is_reported(self):
        result = resume("old")
        assert ("Resuming at step 100." in result.out, result.err) == (True, "")
        assert list(result.curve("test/red/return")) == [0, 100, 200]
        assert (result.last("train/red/updates"), result.last("train/blue/updates")) == (12, 4)
        assert report.main(["old", "--out", "report"]) == 0
        assert "mappo" in Path("report/results.csv").read_text()


if __name__ == "__main__":
    lines = list(dict.fromkeys(surface()))
    if lost := set(promises(SURFACE.read_text().splitlines())) - set(promises(lines)):
        raise SystemExit(f"These were promised: {sorted(lost)}")
    SURFACE.write_text("\n".join(lines) + "\n")
