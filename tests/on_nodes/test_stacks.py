"""Users' code and the optional parts of learners, stacked in one run on Ray."""

from tests.fakes.actors import run_actors_locally
from tests.fakes.harness import run
from tests.fakes.stacks import CURIOUS, MIXER, ORCHARD, small


def test_a_ray_actor_collects_what_one_in_this_process_does(start, monkeypatch):
    teams = [
        small("ippo", f"{CURIOUS} communication=mean", "red"),
        small("pqn", f"{MIXER} communication=attention", "blue"),
        small("sims", "", "green"),
        small("mat", "", "yellow"),
    ]
    seats = "{red:'picker_[01]',blue:'picker_[23]',green:'picker_[45]',yellow:'picker_[67]'}"
    line = f'{ORCHARD} +env.pickers=8 env.max_steps=4 "env.teams={seats}" {" ".join(teams)}'
    line += " threads=1 flow=distributed flow.actors=1 flow.fragment=4 flow.envs=2 flow.steps=48"
    line += " flow.test_every=0 flow.test_episodes=1 flow.best_episodes=0 flow.checkpoint_every=0"
    on_ray = start(line).result()
    assert all(on_ray.last(f"train/{team}/updates") for team in on_ray.hashes)
    run_actors_locally(monkeypatch)
    assert on_ray.summary["teams"] == run(line).summary["teams"]
