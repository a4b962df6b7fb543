"""The methods in docs/examples learn, and get the rest of the runner with no code for it."""

import ast
import importlib
import math
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import runner
from runner.cli import report
from runner.comparison import figures
from runner.nets import Action, ActionDistribution
from tests.fakes.actors import run_actors_locally
from tests.fakes.harness import (
    BRIEF,
    ROOT,
    eager,
    gym,
    killed,
    refusal,
    resume,
    run,
    struck,
    train,
    zoo,
)

EXAMPLES = ROOT / "docs" / "examples"
PAGE = ROOT / "docs" / "algorithms.md"
PACKAGES = ["runner", "runner.algorithms", "runner.learn", "runner.nets"]

METHODS = {  # by module
    "dual_clip": f"{eager('mappo')} team.algorithm=dual_clip:DualClipPPO +team.dual_clip=1.05",
    "curiosity": f"{eager('ippo')} team.algorithm=curiosity:CuriousPPO",
    "soft_min": f"{eager('qmix')} team.mixer=soft_min:SoftMinMixer",
    "coma": "team=on_policy team.algorithm=coma:COMA team.rollout=8",
}
DUAL_CLIP, COMA = METHODS["dual_clip"], METHODS["coma"]
SPREAD = "env=spread env.agents=2"
MORTALS = zoo("Mortals", lives=[2, 4, 5])
SHORT = "flow.envs=8 flow.test_every=0 team.lr=3e-3"
LOCK = (
    "env=custom env.game=combination_lock:Lock team=ippo team.rollout=32 "
    "flow.envs=32 flow.steps=40000 flow.test_every=4000 flow.test_episodes=1 flow.target=1"
)

each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(autouse=True)
def examples(working_folder, monkeypatch):
    """Each test imports its own copies, as a run notes where its modules are."""
    shutil.copytree(EXAMPLES, working_folder, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(working_folder)
    forget_examples()
    yield
    forget_examples()


def forget_examples():
    for path in EXAMPLES.glob("*.py"):
        sys.modules.pop(path.stem, None)


def python_blocks(page):
    return "\n\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))


@pytest.mark.parametrize(
    "name", [*METHODS, "qtran", "facmac", "combination_lock", "my_logger", "my_callback", "page"]
)
def test_it_uses_public_names_only(name):
    source = python_blocks(PAGE) if name == "page" else Path(f"{name}.py").read_text()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("runner.") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("runner"):
            assert node.module in PACKAGES
            public = importlib.import_module(node.module).__all__
            assert {alias.name for alias in node.names} <= set(public)
        elif isinstance(node, ast.Attribute):
            assert node.attr in ("__init__", "__post_init__") or not node.attr.startswith("_")
            assert ast.unparse(node.value) != "runner" or node.attr in runner.__all__


@pytest.mark.parametrize("package", PACKAGES[1:])
def test_the_page_lists_every_public_name(package):
    listed = re.findall(r"`(\w+)", PAGE.read_text().partition("## Public names")[2])
    assert set(importlib.import_module(package).__all__) <= set(listed)


@pytest.mark.parametrize(
    ("learner", "name", "curve"),
    [
        pytest.param(f"{eager('ippo')} +team.weight=0.3", "Anchored", "drift", id="Anchored"),
        pytest.param(eager("ippo"), "Predictive", "model_loss", id="Predictive"),
        pytest.param(eager("dqn"), "Clipped", "q", id="Clipped"),
        pytest.param("team=on_policy team.rollout=8", "Reinforce", "lr", id="Reinforce"),
        pytest.param("team=off_policy team.warmup=16", "SoftQ", "td_error", id="SoftQ"),
    ],
)
@pytest.mark.make_test("SoftQ")
def test_the_learners_on_the_page_learn(learner, name, curve):
    Path(f"page_{name}.py").write_text(python_blocks(PAGE))
    line = f"{gym('Shifted')} {learner} team.algorithm=page_{name}:{name} {SHORT} flow.steps=800"
    result = run(line)
    assert result.test()["return"] == 1
    assert result.curve(f"train/red/{curve}")


@pytest.mark.more
def test_the_mixer_on_the_page_learns():
    Path("page_mixer.py").write_text(python_blocks(PAGE))
    line = f"env=matrix 'env.payoffs=[[0,1],[1,2]]' {eager('qmix')} team.mixer=page_mixer:Weighted"
    assert run(f"{line} {SHORT} flow.steps=800").test()["return"] == 2


@pytest.mark.more
def test_the_method_in_the_readme_runs():
    Path("anchored.py").write_text(python_blocks(ROOT / "README.md"))
    line = f"{SPREAD} {eager('mappo')} {BRIEF}"
    assert run(f"{line} team.algorithm=anchored:Anchored").hashes != run(line).hashes


def test_dual_clip_ppo_learns_the_best_actions():
    result = run(f"{gym('Shifted')} {DUAL_CLIP} {SHORT} flow.steps=640")
    assert result.test()["return"] == 1
    assert max(result.curve("train/red/dual_clip_share").values()) > 0


def test_the_dual_clip_bounds_only_a_large_ratio_with_a_negative_advantage():
    line = f"env=matrix {DUAL_CLIP} team.dual_clip=3 team.entropy=0 {BRIEF} flow.steps=4"
    team = train(line)["red"]
    policy = ActionDistribution(torch.zeros(1, 1, 2))

    def objective(ratio, advantage):
        batch = SimpleNamespace(
            action=Action(torch.zeros(1, 1, dtype=torch.long), torch.zeros(1, 0)),
            log_prob=torch.tensor([math.log(0.5 / ratio)]),
            advantage=torch.tensor([advantage]),
        )
        return -team.policy_loss(batch, policy).item()

    assert [objective(ratio, -2) for ratio in (0.5, 2, 5)] == pytest.approx([-1.6, -4, -6])
    assert [objective(ratio, 2) for ratio in (0.5, 2, 5)] == pytest.approx([1, 2.4, 2.4])


@pytest.mark.parametrize("key", ["dual_clip=1", "clip=null", "kl_target=0.01", "proximity=1"])
def test_dual_clip_ppo_refuses_keys_that_it_cannot_follow(key):
    assert key.partition("=")[0] in refusal(f"env=matrix {DUAL_CLIP} team.{key}")


@pytest.mark.more
def test_dual_clip_ppo_remembers_a_cue_if_it_is_recurrent():
    line = f"env=gymnasium env.id=my_puzzles:Cue +env.args.delay=1 {DUAL_CLIP} team.recurrent=true"
    assert run(f"{line} {SHORT} flow.envs=32 flow.steps=6000").test()["return"] == 1


@pytest.mark.more
def test_dual_clip_ppo_learns_to_defect_in_self_play():
    line = f"env=prisoners_dilemma {DUAL_CLIP} flow=self_play flow.snapshot_every=200"
    result = run(f"{line} {SHORT} flow.steps=800 flow.match_episodes=4")
    defectors = "team=constant team.action=1 flow=evaluate flow.test_episodes=1"
    assert result.test()["return"] == run(f"env=prisoners_dilemma {defectors}").test()["return"]
    assert result.curve("train/red/dual_clip_share")


@pytest.mark.more
def test_dual_clip_ppo_learns_from_actors(monkeypatch):
    run_actors_locally(monkeypatch)
    result = run(f"{gym('Shifted')} {DUAL_CLIP} flow=distributed {SHORT} flow.steps=1280")
    assert result.test()["return"] == 1
    assert result.curve("train/red/dual_clip_share")


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.make_test("0")
def test_curiosity_opens_the_lock(seed):
    assert run(f"{LOCK} team.algorithm=curiosity:CuriousPPO seed={seed}").test()["return"] == 1


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.more
def test_plain_ppo_does_not_open_the_lock_with_the_same_budget(seed):
    result = run(f"{LOCK} seed={seed}")
    assert result.summary["steps"] == 40000
    assert set(result.curve("test/red/return").values()) == {0}


@pytest.mark.more
def test_curiosity_serves_a_team_of_two_groups_that_communicates():
    line = f"env=speaker_listener {METHODS['curiosity']} team.communication=mean"
    assert run(f"{line} {BRIEF} flow.steps=32").last("train/red/bonus") > 0


def two_step(mixer):
    line = f"env=two_step {eager('qmix')} team.mixer={mixer} team.n_step=1"
    line += " team.normalize_rewards=false"  # so that the loss is in the game's units
    return run(f"{line} {SHORT} team.lr=1e-2 flow.steps=2400")


def test_the_soft_minimum_fits_the_two_step_game_and_finds_its_optimum():
    result = two_step("soft_min:SoftMinMixer")
    assert result.test()["return"] == 8
    assert result.last("train/red/value_loss") < 0.1


@pytest.mark.more
def test_a_sum_does_not_fit_the_two_step_game():
    assert two_step("vdn").last("train/red/value_loss") > 0.3


@pytest.mark.parametrize("keys", ["", "team.recurrent=true", "team.share=none"])
@pytest.mark.make_test("")
def test_coma_learns_the_best_legal_action_while_agents_die(keys):
    cautious = "team.rollout=16 team.lr=1e-3"  # or the policy may settle before the critic is right
    line = f"{MORTALS} {COMA} {keys} {SHORT} {cautious} flow.steps=3200"
    assert run(line).test()["return_sum"] == 22


def coma_with_rollout(monkeypatch, game, keys=""):
    """An untrained COMA, and its first rollout: 4 ticks of one copy."""
    rollouts = []
    monkeypatch.setattr("coma.COMA.update", lambda self, rollout: rollouts.append(rollout))
    pace = f"{BRIEF} flow.envs=1 flow.steps=4 team.rollout=4"
    return train(f"{game} {COMA} {keys} {pace}")["red"], rollouts[0]


@pytest.mark.parametrize(
    ("game", "targets"),
    [
        pytest.param({"lives": [1, 3]}, [4.375, 3.5, 0, 5], id="terminated"),
        pytest.param({"lives": [3, 3], "flags": "truncate"}, [4.6875, 4.75, 5, 5], id="truncated"),
    ],
)
def test_comas_target_goes_on_past_a_death_and_bootstraps_a_truncation(monkeypatch, game, targets):
    keys = "team.gamma=0.5 +team.trace_decay=0.5"
    team, rollout = coma_with_rollout(monkeypatch, zoo("Mortals", **game), keys)
    # Q is 10 for those who act. With the rewards (1, 1, 0, 0), G = r + 2.5 + G' / 4 in an episode.
    team.target_critic = lambda batch, _: batch.acts[..., None] * torch.full((3,), 109.0) - 99
    reward = torch.tensor([1.0, 1, 0, 0])[:, None].expand(-1, 2)
    assert team.target(rollout.with_fields(reward=reward)).tolist() == pytest.approx(targets)


def test_comas_advantage_has_a_mean_of_zero_over_the_legal_actions(monkeypatch):
    team, rollout = coma_with_rollout(monkeypatch, zoo("Mortals", lives=[1, 3]))
    policy = team.actor(rollout)

    def advantage(choice):
        """Of the second agent, if it had taken that action."""
        discrete = rollout.action.discrete.clone()
        discrete[:, 1] = choice
        batch = rollout.with_fields(action=rollout.action._replace(discrete=discrete))
        return team.advantages(batch, policy)[:, 1]

    terms = torch.stack([policy.probs[:, 1, 0, choice] * advantage(choice) for choice in (0, 1)])
    assert terms.abs().min() > 1e-4
    assert terms.sum(0).abs().max() < 1e-6


def test_comas_losses_ignore_the_action_of_a_dead_agent(monkeypatch):
    team, rollout = coma_with_rollout(monkeypatch, zoo("Mortals", lives=[1, 3]))
    rollout = rollout.with_fields(target=team.target(rollout))
    assert not rollout.acts.all()
    discrete = torch.where(rollout.acts[..., None], rollout.action.discrete, 2)
    changed = rollout.with_fields(action=rollout.action._replace(discrete=discrete))
    assert team.critic_loss(changed) == team.critic_loss(rollout)
    assert team.actor_loss(changed) == team.actor_loss(rollout)


def test_coma_refuses_continuous_actions():
    assert "Discrete actions" in refusal(f"{SPREAD} env.continuous=true {COMA}")


@each_method
@pytest.mark.more
def test_a_killed_run_ends_as_an_unbroken_one(method):
    line = f"{MORTALS} {METHODS[method]}"
    whole, resumed = run(struck(line, "SIGKILL")), resume(killed(line))
    assert "Resuming at step 153." in resumed.out
    assert (resumed.hashes, resumed.err) == (whole.hashes, "")
    assert resumed.curve("train/red/value_loss") == whole.curve("train/red/value_loss")


@each_method
@pytest.mark.more
def test_it_learns_the_same_weights_in_a_process_of_its_own(method):
    line = f"{MORTALS} {METHODS[method]} {BRIEF}"
    hosted = run(f"{line} team.host=process")
    assert hosted.last("train/red/updates") >= 6
    assert hosted.hashes == run(line).hashes


@each_method
@pytest.mark.more
def test_it_goes_through_a_sweep_and_a_report(method, monkeypatch, capsys):
    monkeypatch.setattr(figures, "figures", lambda study: [])
    line = f"-m env=two_step {METHODS[method]} {BRIEF} flow.steps=64 hydra.sweep.dir=sweep"
    run(f"{line} seed=0,1 team.gamma=0.5,0.9")
    assert report.main(["sweep", "--out", "report"]) == 0
    assert len(Path("report/results.csv").read_text().splitlines()) == 1 + 4
    printed = capsys.readouterr().out
    assert "gamma=0.5" in printed
    assert "gamma=0.9" in printed


@each_method
@pytest.mark.make_test("coma")
def test_its_policy_plays_without_its_module(method):
    trained = run(f"{SPREAD} {METHODS[method]} {BRIEF}")
    Path(f"{method}.py").unlink()
    forget_examples()
    played = run(f"flow=evaluate team=saved team.load={trained.folder} flow.test_episodes=4")
    assert played.test() == trained.test()
    observations, _ = runner.pettingzoo_env("spread", agents=2).reset(seed=0)
    assert runner.load_policy(trained.folder).act(observations).keys() == observations.keys()
    assert method not in sys.modules
