"""What is stored can change only together with a migration."""

import importlib
import json
import pkgutil
import shutil
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import runner
from runner.cli import report
from runner.config import aliases
from runner.config.imports import resolve
from runner.core.stored import DECLARATIONS, is_built_in_class
from runner.core.trees import tree_leaves
from runner.state import archives, migrations
from runner.state.capture import capture
from runner.state.formats import FORMAT
from runner.state.migrations import steps
from runner.state.nodes import declared_in
from runner.state.restore import MismatchError, restore
from runner.storage.policies import read_policy
from runner.storage.run_folder import RunFolder
from tests.fakes.harness import BRIEF, attempt, eager, refusal, resume, run
from tests.fixtures.cases import CASES_BY_FORMAT, RAY_CASES
from tests.fixtures.make import composed_options
from tests.fixtures.opening import released_options, unpack

RELEASED = max(CASES_BY_FORMAT)
MIGRATIONS = f"runner/state/migrations/format_{RELEASED}_to_{RELEASED + 1}.py"
NEW_KEYS_FILE = "runner/state/migrations/__init__.py"
# Of the classes that no released format has, and that therefore need no migration.
NEW_KINDS = set()
# Of the classes that are only ever stored as a subclass, which has a kind of its own.
BASES = {
    "training",
    "league",
    "model_team",
    "neural_team",
    "learning_team",
    "on_policy",
    "off_policy",
}


def declared_parts():
    for module in pkgutil.walk_packages(runner.__path__, "runner."):
        importlib.import_module(module.name)
    return {
        declaration.kind: set(declaration.names)
        for cls, declaration in DECLARATIONS.items()
        if is_built_in_class(cls) and declaration.kind not in BASES
    }


def migrated_parts(format, working_folder, monkeypatch):
    parts_by_kind = {}
    for case in (*CASES_BY_FORMAT[format], *RAY_CASES):
        (working_folder / case).mkdir()
        monkeypatch.chdir(working_folder / case)
        for folder in unpack(case, format):
            for kind, parts in declared_in(RunFolder(folder).checkpoints.newest()):
                parts_by_kind.setdefault(kind, set()).update(parts)
    return parts_by_kind


@pytest.mark.parametrize("format", CASES_BY_FORMAT)
def test_the_classes_declare_the_parts_that_migrated_runs_hold(format, working_folder, monkeypatch):
    declared, stored = declared_parts(), migrated_parts(format, working_folder, monkeypatch)
    advice = [
        f"No class declares the stored kind {kind}. Keep it in the class's @stored, or add "
        f'rename_kind("{kind}", "NEW") to {MIGRATIONS}.'
        for kind in stored.keys() - declared.keys()
    ]
    advice += [
        f"No stored run has the kind {kind}. If its class is new, add it to NEW_KINDS here."
        for kind in declared.keys() - stored.keys() - NEW_KINDS
        if format == RELEASED
    ]
    lacking = {}
    for kind in sorted(declared.keys() & stored.keys()):
        for name in declared[kind] - stored[kind]:
            lacking.setdefault(name, []).append(kind)
        advice += [
            f'Stored runs have {kind}.{name}. If you renamed its attribute, write {name}="NEW" in '
            f'@stored. Else add rename_parts("{kind}", {name}="NEW") or '
            f'drop_parts("{kind}", "{name}") to {MIGRATIONS}.'
            for name in stored[kind] - declared[kind]
        ]
    advice += [
        f'Stored runs lack {name}. If it is new, add add_parts("{" ".join(kinds)}", {name}=VALUE) '
        f"to {MIGRATIONS}, with the value that behaves as before."
        for name, kinds in lacking.items()
    ]
    assert not advice, "\n".join(advice)


@pytest.mark.more
def test_the_migrated_options_of_each_release_have_all_of_todays_keys():
    advice = []
    releases = map(released_options, CASES_BY_FORMAT)
    for released, (option, section) in product(releases, composed_options().items()):
        if option not in released:
            continue
        group = option.partition("=")[0]
        if group == "config":
            migrated, owner = migrations.migrate_config(released[option]), "top level"
        else:
            place = group if group in ("env", "team") else "flow"
            migrated = migrations.migrate_config({place: {"": None} | released[option]})[place]
            owner = next(filter(None, map(section.get, migrations.CLASS_KEYS)), option)
            if group in ("dynamics", "solver"):  # which are no teams
                migrated = migrations.migrate_config({place: {"": released[option]}})[place][""]
        advice += [
            f"Stored configs of {option} lack {key}. Add the value that behaves as before to "
            f'NEW_KEYS["{owner}"] in {NEW_KEYS_FILE}.'
            for key in section.keys() - migrated.keys()
        ]
    assert not advice, "\n".join(advice)


@pytest.mark.parametrize("format", CASES_BY_FORMAT)
def test_every_class_path_of_a_release_still_leads_to_its_class(format):
    texts = {leaf for leaf in tree_leaves(released_options(format)) if "->" in str(leaf)}
    texts |= {"runner.planning.pendulum->Pendulum", "runner.populations.mixture->Mixture"}
    for path in texts | aliases.ALIASES.keys():
        for written in (path, path.replace("->", ":")):
            try:
                resolve(written, "path")
            except runner.InputError:
                pytest.fail(f"{path} has moved. Say where to in ALIASES, in {aliases.__name__}.")


def test_a_new_key_reaches_old_policies_configs_and_users_files(monkeypatch):
    (folder,) = unpack("saved_mixture")
    new_keys = {"runner.algorithms.ppo->PPO": {"new": 1}, "every game": {"other": 2}}
    monkeypatch.setattr(migrations, "NEW_KEYS", new_keys)
    config, _ = RunFolder(folder).read()
    assert (config["team"]["new"], config["env"]["other"], "new" in config["blue"]) == (1, 2, False)
    policy = read_policy(folder / "policies/red/last", "")
    assert (policy.snapshot.params["new"], policy.origin["env"]["other"]) == (1, 2)
    members = read_policy(folder / "policies/blue/last", "").snapshot.params["members"]
    assert [member["params"].get("new") for member in members] == [None, 1, 1]
    users_config = {"team": {"learner": {"algorithm": "runner.algorithms.ppo:PPO", "new": 0}}}
    assert migrations.migrate_config(users_config) == users_config


def test_a_users_copy_of_an_option_runs_without_a_key_that_came_later(monkeypatch):
    option = released_options(1)["team=ippo"]
    monkeypatch.setitem(migrations.NEW_KEYS[option["algorithm"]], "clip", option.pop("clip"))
    Path("mine/team").mkdir(parents=True)
    Path("mine/team/copied.yaml").write_text(yaml.safe_dump(option))
    result = run(f"--config-dir mine env=matrix team=copied {BRIEF}")
    assert RunFolder(result.folder).read()[0]["team"]["clip"] == 0.2


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (steps.rename_parts("trigger", every="period"), "trigger after period passed"),
        (steps.add_parts("clock trigger", late=[0]), "trigger after every passed late"),
        (steps.drop_parts("trigger", "after"), "trigger every passed"),
        (steps.rename_kind("trigger", "alarm"), "alarm after every passed"),
    ],
)
def test_a_step_changes_each_object_of_its_kind(step, expected):
    checkpoint = step({"flow": capture({"deep": [runner.Trigger(1, 2), runner.Trigger(3, 4)]})})
    assert [" ".join([kind, *parts]) for kind, parts in declared_in(checkpoint)] == [expected] * 2


def test_a_users_object_that_looks_like_a_built_in_one_keeps_its_names():
    Path("lookalike.py").write_text(
        "class Team:\n"
        "    def __init__(self): self._memory = 0\n"
        "    def act(self, view): return view.acts * (self._memory == 7)\n"
    )
    line = "env=matrix env.payoffs=[[0,0],[0,5]] team=custom team.algorithm=lookalike:Team"
    folder = run(f"{line} {BRIEF}").folder
    checkpoint = RunFolder(folder).checkpoints.newest()
    host = {"rng": ["same"], "team": ["object", {"_memory": 7}], "updates": 0, "means": ["same"]}
    old = {
        "run": ["same"],
        "flow": ["same"],
        "teams": {"red": ["object", host | {"_streams": None}]},
    }
    checkpoint["teams"] = migrations.migrate_checkpoint(old, 1)["teams"]
    RunFolder(folder).checkpoints.write(200, checkpoint, keep=1)
    assert resume(folder, "flow.steps=400").last("train/red/return") == 5


@pytest.mark.parametrize("state", [None, 3, [[], []]])
def test_a_users_state_dict_with_the_keys_of_a_built_in_one_comes_back(state):
    class Team:
        def state_dict(self):
            return {"states": state}

        def load_state_dict(self, loaded):
            self.loaded = loaded

    old = {"run": None, "flow": None, "teams": {"red": ["object", {"team": capture(Team())}]}}
    old["teams"]["red"][1]["more"] = 0
    owner = SimpleNamespace(team=Team())
    restore(owner, migrations.migrate_checkpoint(old, 1)["teams"]["red"], [])
    assert owner.team.loaded == {"states": state}


def test_dropping_a_part_that_another_refers_to_is_an_error():
    ledger = runner.Ledger(2)
    ledger.weight = ledger.reward
    node = capture(ledger)
    steps.drop_parts("ledger", "reward")(node)
    steps.add_parts("ledger", reward=np.zeros(2))(node)
    with pytest.raises(MismatchError, match="weight refers to a part that it does not hold"):
        restore(runner.Ledger(2), node, [])


class TestALaterFormat:
    @pytest.fixture
    def folder(self, monkeypatch):
        with monkeypatch.context() as later:
            later.setattr(archives, "FORMAT", FORMAT + 1)
            return run(f"env=matrix {eager('dqn')} {BRIEF} flow.record=true").folder

    def test_its_archives_are_refused(self, folder):
        line = f"env=matrix {eager('dqn')}"
        for arguments in (
            f"resume={folder}",
            f"{line} team.load={folder}",
            f"{line} team.recording={folder}",
        ):
            assert "Upgrade marl-run." in refusal(arguments)
        assert list(folder.glob("checkpoints/*.npz"))

    def test_its_folder_is_refused_whatever_else_is_in_it(self, folder, capsys):
        (folder / "config.yaml").write_text(f"format: {FORMAT + 1}")
        (folder / "origin.json").write_text("")
        assert "Upgrade marl-run." in refusal(f"resume={folder}")
        shutil.rmtree(folder / "policies")
        shutil.rmtree(folder / "recording")
        for load in (runner.load_policy, runner.load_recording):
            with pytest.raises(runner.InputError, match="Upgrade marl-run"):
                load(folder)
        report.main([str(folder), "--out", "report"])
        assert "upgrade marl-run" in " ".join("".join(capsys.readouterr()).split()).lower()

    def test_its_sweep_is_refused(self):
        Path("sweep").mkdir()
        Path("sweep/sweep.json").write_text(json.dumps({"format": FORMAT + 1}))
        assert "Upgrade marl-run." in attempt("resume=sweep").err
