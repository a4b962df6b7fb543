import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from runner.games.builtin.matrix import Matrix, MatrixParams
from tests.engine.test_resume import run_record
from tests.fakes.harness import (
    BRIEF,
    ROOT,
    attempt,
    custom,
    eager,
    gym,
    interrupted,
    refusal,
    resume,
    run,
    struck,
    zoo,
)
from tests.fakes.teams import BUILT

COUNTER = f"{gym('Counter', length=4)} team=random {BRIEF}"  # a reward of 1 for each step
MORTALS = f"{zoo('Mortals', lives=[2, 4])} team.hidden=[8]"
SKIRMISH = "env=skirmish env.ticks=9 team@blue=scripted team.hidden=[8]"
# Red has one move, and gets the number of the action that blue plays.
GIFTS = "env=matrix env.cooperative=false env.payoffs=[[[0,0],[1,0],[2,0]]] team=constant"


def stages(*entries):
    return shlex.quote(f"flow.stages=[{', '.join(entries)}]")


def growing(steps):
    return stages(f"{{steps: {steps}}}", "{env: {args.lives: [2, 4, 3]}}")


def test_each_stage_plays_its_own_game_for_its_budget_in_one_set_of_curves():
    first, second = "{env: {args: {length: 3}}, steps: 4e1}", "{env.args.length: 2, episodes: 8}"
    result = run(f"{COUNTER} flow.log_every=20 {stages(first, second, '{}')} flow.steps=100")
    assert result.summary["stages"] == [
        {"start": 0, "end": 40, "ended_by": "steps"},
        {"start": 40, "end": 60, "ended_by": "episodes"},
        {"start": 60, "end": None, "ended_by": None},
    ]
    assert result.curve("train/stage") == {20: 1, 40: 1, 60: 2, 80: 3, 100: 3}
    # The episodes that a stage's end cuts short count for nothing.
    assert result.curve("train/red/return") == {20: 3, 40: 3, 60: 2, 80: 4, 100: 4}
    assert result.summary["episodes"] == 12 + 8 + 8
    assert result.curve("test/red/return") == {40: 3, 60: 2, 100: 4}
    assert "Stage 2 of 3, from step 40: env.args.length=2" in result.out
    assert result.err == ""


@pytest.mark.more
def test_a_single_stage_that_changes_nothing_is_the_plain_run():
    line = f"{MORTALS} {eager('ippo')} {BRIEF} flow.steps=80"
    assert run(f"{line} {stages('{}')}").summary["teams"] == run(line).summary["teams"]


def test_the_last_tick_of_a_stage_closes_the_open_decisions_as_a_time_limit_does():
    line = f"{gym('Counter', length=9)} {custom('Student')} flow.envs=1 flow.test_episodes=0"
    run(f"{line} flow.steps=5 {stages('{steps: 3}', '{env: {max_steps: 7}}')}")
    (student,) = BUILT
    decisions = student.decisions
    assert decisions.next.ravel().tolist() == [1, 2, 3, 1, 2]
    assert decisions.ends.tolist() == [False, False, True, False, False]
    assert decisions.discount == pytest.approx(0.9)


@pytest.mark.more
def test_schedules_span_the_stages_if_all_have_budgets():
    team = f"{custom('Scheduled')} +schedule@team.noise=linear team.noise.start=1 team.noise.end=0"
    line = f"{gym('Counter')} {team} team.noise.over=1 flow.envs=4 flow.test_episodes=0"
    for budget in ("", "flow.steps=null"):
        result = run(f"{line} {budget} {stages('{steps: 20}', '{steps: 60}')}")
        assert result.summary["steps"] == 80
        assert result.curve("train/red/noise")[20] == 0.75
    assert "larger budget has no effect" in resume(result.folder, "flow.steps=200").out


@pytest.mark.more
def test_a_stage_that_overruns_its_budget_takes_nothing_from_the_last():
    result = run(f"{COUNTER} {stages('{steps: 9}', '{steps: 2}')}")  # a tick is 4 steps
    assert result.summary["stages"][1] == {"start": 12, "end": 16, "ended_by": "steps"}


class Scripts(Matrix):
    """Its script plays the action `choice`."""

    def __init__(self, copies, choice):
        super().__init__(copies, MatrixParams([[0, 1], [1, 2]], cooperative=True, rounds=1))
        self.spec = replace(self.spec, script=lambda view, rng: np.full(view.acts.shape, choice))


@pytest.mark.more
def test_a_scripted_partner_plays_by_each_stages_script():
    game = f"env=custom env.game={__name__}:Scripts +env.choice=0 flow.partners=[scripted]"
    line = f"{game} team=custom team.algorithm=tests.engine.test_partners:Witness {BRIEF}"
    result = run(f"{line} flow.log_every=100 {stages('{steps: 100}', '{env: {choice: 1}}')}")
    assert result.curve("train/red/return") == {100: 1, 200: 2}


class TestTargets:
    """The team earns 0, 1, 2 and then 3 in the first stage, and a tenth of that in the second."""

    LINE = (
        f"env=matrix env.payoffs=[0,1,2,3] {custom('Playlist')} +team.actions=[0,1,2,3] "
        "flow.envs=1 flow.steps=6 flow.test_every=1 flow.test_episodes=1"
    )
    HARD = "{env: {payoffs: [0, 0.1, 0.2, 0.3]}}"

    def test_a_target_ends_a_stage_and_the_best_policy_is_the_last_stages(self):
        result = run(f"{self.LINE} {stages('{target: 1}', self.HARD)} flow.target=0.5")
        assert result.summary["stages"][0] == {"start": 0, "end": 2, "ended_by": "target"}
        assert result.summary["steps"] == 6  # the run's own target was met only in the easy game
        assert result.summary["objective"]["best"] == pytest.approx(0.3)
        played = run(f"flow=evaluate team=saved team.load={result.folder} team.pick=best")
        assert played.test()["return"] == pytest.approx(0.3)

    @pytest.mark.more
    def test_the_last_stages_target_ends_the_run(self):
        result = run(f"{self.LINE} {stages('{steps: 1}', '{target: 2}')}")
        assert result.summary["stages"][1] == {"start": 1, "end": 2, "ended_by": "target"}
        assert result.summary["steps"] == 2
        resumed = resume(result.folder, "flow.steps=9")
        assert resumed.summary["steps"] == 2
        assert "a larger budget has no effect" in resumed.out
        assert "give it a larger budget" not in resumed.out

    @pytest.mark.more
    def test_a_run_that_has_reached_its_target_says_how_to_go_on(self):
        folder = run(f"{self.LINE} flow.target=1").folder
        assert "To continue, change flow.target" in resume(folder).out
        assert resume(folder, "flow.target=null").summary["steps"] == 6

    @pytest.mark.more
    def test_a_run_that_ends_in_an_earlier_stage_has_no_objective_there(self):
        line = f"{self.LINE} {stages('{target: 9}', self.HARD)}"
        result = attempt(f"{line} flow.target=1 flow.require_target=true")
        assert (result.status, result.summary["objective"]["last"]) == (3, None)
        assert "ended in stage 1 of 2" in result.err
        result = run(f"{line} flow.test_on={{goal:{{}}}} flow.objective=red/test_on/goal/return")
        assert result.summary["objective"]["last"] == pytest.approx(0.3)


@pytest.mark.more
def test_a_stage_changes_or_replaces_an_opponent_and_other_games_keep_the_last_one():
    stored = run(f"{GIFTS} +blue.action=1 {BRIEF} flow.steps=4").folder
    Path("my/experiment").mkdir(parents=True)
    Path("my/experiment/steps.yaml").write_text(
        "# @package _global_\n"
        "flow:\n"
        "  test_on: {goal: {}}\n"
        "  stages:\n"
        "    - {steps: 6e1}\n"
        "    - {blue: {algorithm: constant, action: 2}, steps: 60}\n"
        f"    - {{blue: {stored}, steps: 120}}\n"
        "    - {blue: {action: 2}}\n"
    )
    line = f"--config-dir my +experiment=steps {GIFTS}"
    folder = interrupted(line)
    shutil.rmtree(stored)  # the run has a copy
    result = resume(folder)
    assert "Team blue has loaded" in (result.folder / "run.log").read_text()
    assert list(result.curve("test/red/return").values()) == [0, 0, 2, 1, 1, 2]
    assert set(result.curve("test/red/test_on/goal/return").values()) == {2}


RESUMED = {
    "within": f"{MORTALS} {eager('ippo')} team.recurrent=true {growing(100)}",
    "at_the_boundary": f"{MORTALS} {eager('dqn')} team.agent_id=false {growing(180)}",
    "before": f"{MORTALS} {eager('vdn')} {growing(210)} flow.align_episodes=true",
    "at_a_target": f"{MORTALS} {eager('ippo')} flow.test_after=180 "
    + stages("{target: 0}", "{env: {args.lives: [3]}}"),
    "skirmish": f"{SKIRMISH} {eager('mappo')} flow.test_on.big.agents=7 "
    + stages("{env: {agents: 2}, blue: random, steps: 50}", "{steps: 50}", "{blue.level: hard}"),
    "turns": f"env=courier env.rounds=5 {eager('dqn')} team.learn_from_others=true "
    + stages("{steps: 100}", "{env: {rounds: 7}}"),
    "partners": f"{MORTALS} {eager('ippo')} flow.partners=[random] {growing(100)} "
    "flow.test_on.big.args.lives=[1,2,3,4]",
}


@pytest.mark.parametrize("line", RESUMED.values(), ids=RESUMED)
@pytest.mark.make_test("at_the_boundary")
def test_an_interrupted_run_ends_as_an_unbroken_one(line):
    whole, resumed = run(struck(line, "SIGTERM")), resume(interrupted(line))
    assert run_record(resumed) == run_record(whole)
    assert resumed.summary["stages"] == whole.summary["stages"]
    assert whole.summary["stages"][-1]["start"]
    assert "differ from an unbroken" not in resumed.err


@pytest.mark.more
def test_a_learner_in_another_process_moves_and_resumes_as_an_inline_one():
    line = f"{MORTALS} {eager('ippo')} {growing(100)} flow.test_on.same={{}}"
    whole, resumed = run(struck(line, "SIGTERM")), resume(interrupted(line), "team.host=process")
    assert run_record(resumed) == run_record(whole)


@pytest.mark.more
def test_a_learner_on_a_gpu_moves_to_other_agents(gpu):
    result = run(f"{MORTALS} {eager('sac')} team.agent_id=false {BRIEF} {growing(100)} device=cuda")
    assert np.all(np.diff(list(result.curve("train/red/updates").values())) >= 0)
    assert result.summary["teams"]["red"]["agents"] == ["agent_0", "agent_1", "agent_2"]


TWO = stages("{steps: 8}", "{}")
REFUSED = {
    "endless": (f"{COUNTER} {stages('{}', '{}')}", "flow.stages.0 would never end"),
    "never_reached": (f"{COUNTER} {stages('{steps: 200}', '{}')}", "before its last stage"),
    "fraction": (f"{COUNTER} {stages('{steps: 1.5}')}", "flow.stages.0.steps=1.5 should be"),
    "no_tests": (f"{COUNTER} {stages('{target: 1}')}", "needs tests during the run"),
    "typo": (f"{COUNTER} {stages('{step: 1}')}", "Did you mean steps?"),
    "bare_key": (f"env=spread {stages('{agents: 2}')}", "write env: {agents: 2}"),
    "bad_value": (
        f"{SKIRMISH} {stages('{steps: 8}', '{env: {agents: 0}}')}",
        "flow.stages.1: env.agents=0 should be",
    ),
    "bad_level": (
        f"{SKIRMISH} {stages('{steps: 8}', '{blue: {level: hardest}}')}",
        "flow.stages.1: blue.level=hardest is no level",
    ),
    "other_teams": (f"{SKIRMISH} {stages('{env: {sides: 3}}')}", "keep the teams"),
    "learner": (f"{SKIRMISH} {stages('{steps: 8}', '{red: {gamma: 0.5}}')}", "Team red learns"),
    "late_learner": (
        f"env=tag {stages('{blue: random, steps: 8}', '{}')}",
        "Team blue would learn here",
    ),
    "observations": (
        f"env=spread {stages('{steps: 8}', '{env: {agents: 4}}')}",
        "flow.stages.1: The policy of team red is for 3 agents",
    ),
    "critic": (f"{MORTALS} team=mappo {growing(8)}", "Set critic=local"),
    "mixer": (f"{MORTALS} team=qmix {growing(8)}", "Use team=vdn"),
    "no_snapshot": (
        f"{zoo('Mortals', lives=[2])} {custom('Dabbler')} {growing(8)}",
        "gives no snapshot",
    ),
    "model": (
        f"env=linear team=lqr {stages('{steps: 8}', '{env: {agents: 2}}')}",
        "The model of team red",
    ),
    "objective": (
        f"{MORTALS} team=ippo flow.agent_returns=true flow.objective=red/agent_return/agent_1 "
        + stages("{steps: 8}", "{env: {args.lives: [2]}}"),
        "flow.stages.1: flow.objective=",
    ),
    "actors": (f"flow=distributed {TWO}", "cannot go with flow.stages"),
    "ray": (f"team.host=ray {TWO}", "cannot go with flow.stages"),
    "record": (f"flow.record=true {TWO}", "cannot go with flow.stages"),
    "self_play": (f"flow=self_play {TWO}", "this flow has no stages"),
}


@pytest.mark.parametrize(("line", "words"), REFUSED.values(), ids=REFUSED)
@pytest.mark.make_test("never_reached", "critic")
def test_a_stage_that_cannot_work_is_refused_before_the_first_begins(line, words):
    assert words in refusal(line)


@pytest.mark.more
def test_a_users_own_learner_keeps_its_network_and_its_optimiser():
    team = f"team=custom team.algorithm={ROOT}/docs/examples/my_torch_learner.py:ActorCritic"
    result = run(f"{zoo('Mortals', lives=[2, 4])} {team} {BRIEF} {growing(100)}")
    assert "Team red carries on, but these start afresh: ledger; closed." in result.out
