import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from runner.storage.run_folder import RunFolder
from tests.fakes.harness import (
    BRIEF,
    FAMILIES,
    LEARNERS,
    PACE,
    ROOT,
    attempt,
    custom,
    eager,
    gym,
    interrupted,
    killed,
    ready,
    refusal,
    resume,
    run,
    struck,
    zoo,
)

TABULAR = f"team=custom team.algorithm={ROOT}/docs/examples/my_learner.py:Tabular"


def run_record(result):
    """All that a run has logged, but for its timing."""
    lines = map(json.loads, (result.folder / "metrics.jsonl").read_text().splitlines())
    metrics = [
        {tag: v for tag, v in line.items() if not tag.startswith(("seconds", "time/"))}
        for line in lines
    ]
    events = EventAccumulator(str(result.folder)).Reload()
    points = [(event.step, event.value) for event in events.Scalars("train/red/return")]
    return result.summary["teams"], result.summary["objective"], metrics, points


@pytest.mark.parametrize(
    ("learner", "game", "recurrent"),
    [pytest.param(option, "tag", False, id=option) for option in LEARNERS]
    + [
        pytest.param(option, "tictactoe", True, id=f"{option}-recurrent")
        for option in (*FAMILIES, "dqn", "bc")
    ],
)
@pytest.mark.more
def test_a_killed_run_ends_as_an_unbroken_one(learner, game, recurrent):
    memory = "team.recurrent=true team.sequence=4" if recurrent else ""
    line = f"{ready(learner, f'env={game}')} {memory} team.hidden=[16] flow.test_every=90"
    whole, resumed = run(struck(line, "SIGKILL")), resume(killed(line))
    assert "Resuming at step 153." in resumed.out
    assert (run_record(resumed), resumed.err) == (run_record(whole), whole.err)


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(
            f"env=skirmish env.agents=2 env.ticks=20 {eager('mappo')} team@blue=scripted",
            id="skirmish",
        ),
        pytest.param(
            f"env=courier env.rounds=9 {eager('dqn')} team.replay=50 team@blue=random", id="courier"
        ),
        pytest.param(
            f"env=penalty env.rounds=7 {eager('ippo')} flow.train_every=40", id="train_every"
        ),
        pytest.param(f"env=two_step {TABULAR}", id="users_learner"),
        pytest.param(
            f"env=connect_four {eager('vdn')} team.priority=0.6 team.learn_from_others=true "
            "team.recurrent=true",
            id="priorities",
        ),
        pytest.param(
            f"env=tag env.continuous=true {eager('maddpg')} team.see_other_actions=true "
            "team.exploration=ou",
            id="other_actions",
        ),
        pytest.param(f"env=pendulum {eager('ippo')} team.kl_target=0.001", id="kl_target"),
        pytest.param(f"env=leduc {eager('ippo')} flow.align_episodes=true", id="aligned"),
        pytest.param(f"env=vmas env.id=navigation env.max_steps=13 {eager('ippo')}", id="vmas"),
        pytest.param(f"{zoo('Visitors')} env.teams=one {eager('mappo')}", id="late_agents"),
        pytest.param(f"{gym('Counter')} {custom('Gambler')}", id="global_generator"),
        pytest.param(
            f"--config-dir {ROOT}/docs/examples/my_conf env=maze env.max_steps=13 {eager('ippo')} "
            f"env.game={ROOT}/docs/examples/my_maze.py:Maze",
            id="users_game",
        ),
    ],
)
@pytest.mark.make_test("priorities", "users_learner", "global_generator")
def test_an_interrupted_run_of_any_game_and_team_ends_as_an_unbroken_one(line):
    whole = run(struck(line, "SIGTERM"))
    resumed = resume(interrupted(line))
    assert resumed.hashes == whole.hashes
    assert resumed.summary["teams"] == whole.summary["teams"]
    assert "differ from an unbroken" not in resumed.err


@pytest.mark.more
def test_a_run_can_resume_with_other_workers_and_hosts():
    line = f"env=tictactoe {eager('dqn')}"
    whole = run(struck(line, "SIGTERM"))
    folder = interrupted(f"{line} flow.workers=2 +red.host=process")
    assert run_record(
        resume(folder, "flow.workers=1 red.host=inline blue.host=process")
    ) == run_record(whole)


@pytest.mark.parametrize(("horizon", "epsilon"), [("first", 0), ("current", 0.25)])
def test_a_larger_budget_keeps_the_horizon_of_the_schedules_unless_told(horizon, epsilon):
    line = f"env=matrix team=dqn team.epsilon.over=1 team.epsilon.end=0 {BRIEF}"
    resumed = resume(run(line).folder, f"flow.steps=400 flow.horizon={horizon}")
    assert (resumed.summary["steps"], resumed.curve("train/red/epsilon")[300]) == (400, epsilon)
    assert ("team.epsilon at 0, team.lr at 0." in resumed.err) == (horizon == "first")
    assert "flow.steps" in resume(resumed.folder).out  # the new budget was stored, and is spent
    assert list(resumed.curve("test/red/return")) == [200, 400]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        pytest.param("team.lr=1", "team.lr=1 cannot be changed", id="team_key"),
        pytest.param("env=tag", "env=tag cannot be changed", id="option"),
        pytest.param("flow.step=9", "Did you mean flow.steps?", id="mistyped"),
        pytest.param("flow.steps=-1", "flow.steps=-1 should be", id="out_of_range"),
    ],
)
@pytest.mark.make_test("team_key")
def test_a_change_that_cannot_apply_is_refused_by_name(change, words):
    folder = run(f"env=matrix {BRIEF}").folder
    before = (folder / "config.yaml").read_text()
    assert words in refusal(f"resume={folder} {change}")
    assert (folder / "config.yaml").read_text() == before


def test_a_live_run_is_refused():
    folder = run(f"env=matrix {BRIEF}").folder
    with RunFolder(folder).lock():
        assert "is still going" in refusal(f"resume={folder}")


def test_it_needs_neither_the_loaded_run_nor_the_first_working_folder():
    game = "env=rock_paper_scissors team=constant"
    stored = run(f"{game} +blue.action=2 {BRIEF}").folder
    Path("local_bots.py").write_text("from tests.fakes.teams import Fixed")
    red = "team@red=custom red.algorithm=local_bots.py:Fixed +red.actions=[0]"
    folder = Path(interrupted(f"{game} {red} team@blue=saved blue.load={stored}")).resolve()
    shutil.rmtree(stored)
    os.chdir("outputs")
    assert resume(folder).test()["return"] == 1


@pytest.mark.more
def test_only_the_last_few_checkpoints_are_kept_and_a_damaged_one_is_passed_over():
    line = f"env=tag {eager('ippo')}"
    whole, folder = run(struck(line, "SIGTERM")), Path(interrupted(line))
    *_, newest = paths = sorted(folder.glob("checkpoints/*"))
    assert [int(path.stem) for path in paths] == [102, 153, 183]
    damaged = bytearray(newest.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    newest.write_bytes(damaged)
    resumed = resume(folder)
    assert f"{newest.name} is damaged" in resumed.err
    assert run_record(resumed) == run_record(whole)


@pytest.mark.more
def test_a_run_without_a_checkpoint_starts_again_and_one_with_only_damaged_ones_is_refused():
    line = f"env=tag {eager('ippo')} flow.checkpoint_keep=1"
    whole, folder = run(struck(line, "SIGTERM")), Path(interrupted(line))
    (only,) = folder.glob("checkpoints/*")
    only.write_bytes(b"")
    assert "are damaged" in attempt(f"resume={folder}").err
    only.unlink()
    assert run_record(resume(folder)) == run_record(whole)


@pytest.mark.more
def test_a_full_disk_leaves_the_earlier_checkpoints_whole(monkeypatch):
    line, save = f"env=tag {eager('ippo')} {PACE} flow.checkpoint_keep=1", np.savez

    def fill(file, **arrays):
        save(file, **arrays)
        if "153" in Path(file.name).name:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(np, "savez", fill)
        failed = attempt(line)
    assert (failed.status, "No space left" in failed.err) == (1, True)
    assert [path.name for path in failed.folder.glob("checkpoints/*")] == [f"{102:012d}.npz"]
    assert resume(failed.folder).hashes == run(line).hashes


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        pytest.param(
            f"env=tag {eager('dqn')} flow.checkpoint_replay=false",
            "without replays",
            id="no_replay",
        ),
        pytest.param(
            f"{gym('Unseeded')} env.max_steps=7 {eager('ippo')}",
            "does not repeat from its seed",
            id="unseeded_game",
        ),
        pytest.param(
            f"env=matrix {custom('Student')}", "Team red gives no snapshot", id="no_snapshot"
        ),
    ],
)
@pytest.mark.make_test("no_replay")
def test_a_resume_that_cannot_be_exact_says_why_and_continues(line, warning):
    resumed = resume(interrupted(line))
    assert warning in resumed.err
    assert resumed.summary["steps"] == 300


def test_a_larger_budget_outlives_a_resume_that_fails_at_once():
    line = f"env=matrix {custom('Faulty')} +team.fault=SIGINT-SIGINT flow.envs=1 flow.steps=5"
    folder = run(f"{line} flow.test_episodes=0 flow.checkpoint_every=0").folder
    for change in ("flow.steps=20", ""):
        assert attempt(f"resume={folder} {change}").status == 130  # it has got to step 7 again


def test_a_budget_that_is_spent_already_adds_no_second_point():
    result = resume(interrupted(f"env=matrix {eager('ippo')}"), "flow.steps=183")
    lines = [json.loads(line) for line in Path("broken/metrics.jsonl").read_text().splitlines()]
    points = [(line["steps"], "test/objective" in line) for line in lines]
    assert (len(set(points)), result.summary["status"]) == (len(points), "finished")
