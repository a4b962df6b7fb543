"""What holds for every flow. A new option of `flow` is in here by itself."""

import pytest

from tests.fakes.actors import run_actors_locally
from tests.fakes.harness import BRIEF, eager, options, run

# For the flows that BRIEF does not fit, or does not make brief.
SETTINGS = {
    "evaluate": "flow.test_episodes=4",
    "tournament": "flow.test_episodes=4 flow.players=[random,constant]",
    "cross_play": "env.teams=one flow.test_episodes=4 flow.players=[random,constant]",
    "self_play": f"{BRIEF} flow.snapshot_every=100 flow.match_episodes=4",
    "psro": f"{BRIEF} flow.oracle_steps=40 flow.match_episodes=4",
}


@pytest.mark.parametrize("flow", options("flow"))
def test_it_runs_to_its_end(flow, monkeypatch):
    """No `make_test` here: by this test, `make test` runs every option of `flow`."""
    run_actors_locally(monkeypatch)
    result = run(f"env=rock_paper_scissors {eager('ippo')} flow={flow} {SETTINGS.get(flow, BRIEF)}")
    assert result.summary["status"] == "finished"
    assert result.summary["steps"] > 0
