"""QTRAN and FACMAC, of docs/examples, learn games whose optimum is known."""

import sys

import pytest

from tests.fakes.harness import ROOT, refusal, run

pytestmark = pytest.mark.more

QUICK = (
    "flow.envs=8 flow.test_every=0 flow.checkpoint_every=0 "
    "team.warmup=32 team.batch=64 team.target_every=1 team.tau=0.1"
)
QTRAN = f"team=vdn team.algorithm=qtran:QTRAN {QUICK} team.lr.start=1e-2"
FACMAC = f"team=off_policy team.algorithm=facmac:FACMAC {QUICK} team.lr.start=3e-3"


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    yield
    for name in ("qtran", "facmac"):
        sys.modules.pop(name, None)


def test_qtran_solves_the_matrix_game_of_its_paper():
    """Under uniform exploration, VDN and QMIX settle for 0."""
    game = "env=matrix 'env.payoffs=[[8,-12,-12],[-12,0,0],[-12,0,0]]'"
    assert run(f"{game} {QTRAN} team.epsilon=1 flow.steps=1000").test()["return"] == 8


def test_qtran_refuses_a_mixer_that_is_no_sum():
    assert "mixer=vdn" in refusal(f"env=matrix {QTRAN} team.mixer=qmix")


def test_facmac_comes_near_the_least_quadratic_cost():
    """With x' = x + u and the cost x^2 + 0.1 u^2, three ticks cost 1.0916 x^2 at best (Riccati)."""
    game = (
        "env=linear env.agents=2 env.A=[[1]] env.B=[[1]] env.Q=[[1]] env.R=[[0.1]] "
        "env.coupling=0 env.limit=1 env.max_steps=3 flow.test_episodes=64"
    )
    idle = run(f"{game} team=constant team.action=[0] flow.envs=8 flow.steps=8")  # costs 3 x^2
    learned = run(f"{game} {FACMAC} team.gamma=0.5 +team.noise=0.5 flow.steps=1600")
    optimum = idle.test()["return"] * 1.0916 / 3
    assert 1.25 * optimum < learned.test()["return"] <= optimum
