"""Parts that have tests of their own, in combination. Each run stacks several of them."""

import csv
import shlex
from pathlib import Path

import onnxruntime
import pytest

import runner
from runner.cli import export, report
from runner.comparison import figures
from tests.engine.test_resume import run_record
from tests.fakes.actors import run_actors_locally
from tests.fakes.harness import attempt, refusal, resume, run
from tests.fakes.stacks import CURIOUS, DUAL_CLIP, MIXER, NETWORK, ORCHARD, RING, small

pytestmark = pytest.mark.more

SHORT = "threads=1 flow.envs=2 flow.steps=40 flow.test_every=24 flow.test_episodes=2"
SHORT += " flow.checkpoint_every=0"
STRIKE = "flow.callbacks=[{callback:tests.fakes.teams:Strike,steps:24,name:SIGTERM}]"
MATCHES = "flow.match_episodes=1 flow.match_envs=1"
SELF_PLAY = f"flow=self_play {MATCHES} flow.snapshot_every=24 flow.rivals=1"
PSRO = f"flow=psro {MATCHES} flow.steps=null flow.test_every=0 flow.oracle_steps=20 flow.rounds=2"
ACTORS = "flow=distributed flow.fragment=4"

SKIRMISH = "env=skirmish env.agents=2 env.ticks=4"
SPREAD = "env=spread env.agents=2 env.max_steps=4"
COURIER = "env=courier env.robots=2 env.rounds=3 env.battery=2"
CLIMB = "env=jaxmarl env.id=tests.fakes.jax_games:Climb"


def versus(red, blue):
    return f"{small(*red, team='red')} {small(*blue, team='blue')}"


def growing(key):
    """Two agents, then three, and tests with four."""
    stages = f"flow.stages=[{{steps: 20}}, {{env: {{{key}: 3}}}}]"
    return f"{shlex.quote(stages)} flow.test_on.big.{key}=4"


SEQUENTIAL = versus(("happo", ""), ("mat", "communication=mean"))
MIXED = versus(("qplex", "communication=attention"), ("wqmix", ""))
CORRELATED = versus(("sims", "encoder=deep_sets"), ("pqn", "mixer=qmix communication=mean"))
USERS = versus(("ippo", f"{CURIOUS} communication=mean"), ("qmix", f"{MIXER} {NETWORK}"))

# A line, and what its resume changes.
RESUMED = {
    "happo-mat-self_play": (f"{COURIER} {SEQUENTIAL} {SELF_PLAY}", ""),
    "qplex-wqmix-psro": (f"{SKIRMISH} {MIXED} {PSRO}", ""),
    "sims-pqn-actors": (f"{SKIRMISH} {CORRELATED} {ACTORS}", ""),
    "users-self_play": (f"{SKIRMISH} {USERS} {SELF_PLAY}", ""),
    "jaxmarl-psro": (f"{CLIMB} env.teams=each {versus(('pqn', ''), ('sims', ''))} {PSRO}", ""),
    "graph-workers": (f"{RING} {small('wqmix')}", "flow.workers=1"),
    "users-stages-process": (
        f"{SPREAD} {small('mappo', f'{CURIOUS} encoder=deep_sets communication=attention')} "
        f"{growing('agents')}",
        "team.host=process",
    ),
}


@pytest.mark.parametrize(("line", "change"), RESUMED.values(), ids=RESUMED)
def test_all_teams_learn_and_an_interrupted_run_ends_as_an_unbroken_one(line, change, monkeypatch):
    if ACTORS in line:
        run_actors_locally(monkeypatch)
    line = f"{SHORT} {STRIKE} {line}"
    whole = run(line)
    assert all(whole.last(f"train/{team}/updates") for team in whole.hashes)
    Path("armed").touch()
    assert attempt(f"{line} hydra.run.dir=broken").status == 130
    assert run_record(resume("broken", change))[:2] == run_record(whole)[:2]


DEPLOYED = {
    "happo": f"{SPREAD} {small('happo', 'encoder=deep_sets')} {growing('agents')}",
    "pqn": f"{SPREAD} {small('pqn', 'mixer=vdn encoder=attention communication=mean')} "
    + growing("agents"),
    "users": f"{ORCHARD} env.max_steps=4 {small('ippo', f'{DUAL_CLIP} {NETWORK} agent_id=false')} "
    + growing("pickers"),
}


@pytest.mark.parametrize("line", DEPLOYED.values(), ids=DEPLOYED)
def test_the_policy_of_a_curriculum_is_deployed_for_the_team_of_its_last_stage(line):
    trained = run(f"{SHORT} {line}")
    played = run(f"flow=evaluate team=saved team.load={trained.folder} flow.test_episodes=2")
    assert played.test() == trained.test()
    assert len(runner.load_policy(trained.folder).agents) == 3
    assert export.main([str(trained.folder)]) == 0  # which holds the model to the policy
    metadata = onnxruntime.InferenceSession("policy.onnx").get_modelmeta().custom_metadata_map
    assert metadata["weights_sha256"] == f'"{trained.hashes["red"]}"'


REFUSED = {
    "qplex-stages": (f"{small('qplex')} {growing('agents')}", "Use team=vdn"),
    "own_mixer-stages": (f"{small('pqn', MIXER)} {growing('agents')}", "mixer=vdn in dqn or pqn"),
    "own_network-stages": (
        f"{small('ippo', f'{NETWORK} agent_id=true')} {growing('agents')}",
        "team.agent_id=false",
    ),
    "sims-test_on": (f"{small('sims')} flow.test_on.big.agents=4", "is for 2 agents"),
    "communication-alone": (
        f"{small('ippo', 'communication=mean')} flow.test_on.alone.agents=1",
        "give both games two agents or more",
    ),
    "qplex-own_mixer": (small("qplex", MIXER), "For another mixer, use team=qmix"),
}


@pytest.mark.parametrize(("line", "words"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_go_together_is_refused_at_the_start(line, words):
    assert words in refusal(f"{SKIRMISH} team@blue=scripted {SHORT} {line}")


def test_a_report_tells_the_variants_apart(monkeypatch):
    monkeypatch.setattr(figures, "figures", lambda study: [])
    variants = ["", "communication=mean", "encoder=deep_sets", MIXER, NETWORK]
    for keys in variants:
        run(f"{SPREAD} {small('pqn', keys)} {SHORT} flow.steps=8")
    assert report.main(["outputs"]) == 0
    rows = csv.DictReader(Path("report/results.csv").read_text().splitlines())
    assert {row["method"] for row in rows} == {f"pqn {keys}".strip() for keys in variants}
