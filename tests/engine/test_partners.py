"""A learner beside a pool of frozen partners."""

import shutil

import numpy as np
import pytest

from tests.fakes.actors import run_actors_locally
from tests.fakes.harness import (
    BRIEF,
    PACE,
    eager,
    interrupted,
    refusal,
    resume,
    run,
    train,
    zoo,
)

# Beside itself, a learner does best with the action 3. Beside these partners, agent_0 does with 2
# and gets 6, and agent_1 does with 0 and gets 5.
GAME = "env=matrix env.payoffs=[[8,0,0,0],[2,8,0,0],[6,6,0,0],[0,0,0,20]]"
PARTNERS = "flow.partners=[{algorithm:constant,action:0},{algorithm:constant,action:1}]"


@pytest.mark.parametrize("learner", ["ippo", "mappo", "qmix"])
@pytest.mark.make_test("ippo")
def test_it_learns_the_best_response_to_the_pool_in_each_seat(learner):
    budget = "flow.envs=32 flow.steps=3200 flow.test_every=0 flow.checkpoint_every=0"
    line = f"{GAME} {eager(learner)} team.lr=0.01 {budget} flow.test_episodes=800"
    if learner == "qmix":
        line += " team.epsilon=1 team.batch=256"
    result = run(f"{line} {PARTNERS}")
    assert result.test()["return"] == pytest.approx(5.5, abs=0.3)
    cross = f"flow=cross_play flow.players=[{result.folder},{{algorithm:constant,action:1}}]"
    returns = run(f"{cross} flow.test_mode=greedy flow.test_episodes=1").summary["cross_play"]
    assert returns["returns"] == [[6, 6], [2, 8]]


class Witness:
    """It always takes the action 1, and notes what it is shown."""

    def __init__(self):
        self.seats, self.payoffs = [], []

    def act(self, view):
        self.seats.append(view.acts.copy())
        return np.ones(view.acts.shape, int)

    def observe(self, outcome):
        self.payoffs.append(outcome.reward[:, 0])

    def learn(self, clock):
        pass

    def weights(self):
        return {}

    def load_weights(self, weights):
        pass


def test_seats_are_drawn_for_each_episode_and_the_partner_plays_the_others():
    """The payoff spells the three actions in binary."""
    game = "env=matrix env.payoffs=[[[0,1],[2,3]],[[4,5],[6,7]]] env.rounds=2"
    team = f"team=custom team.algorithm={__name__}:Witness"
    partner = "flow.partners=[{algorithm:constant,action:0}] flow.learner_seats=2"
    witness = train(f"{game} {team} {partner} {BRIEF}")["red"]
    seats, payoffs = np.array(witness.seats), np.array(witness.payoffs)
    assert (payoffs == seats @ [4, 2, 1]).all()
    assert set(payoffs.ravel()) == {3, 5, 6}
    assert (seats[::2] == seats[1::2]).all() and (seats[0] != seats[2::2]).any()


@pytest.mark.parametrize("host", ["inline", "process"])
@pytest.mark.more
def test_it_resumes_exactly_without_its_partners_files(host):
    line = f"env=matrix env.rounds=7 {eager('ippo')} team.recurrent=true"
    run(f"{line} {BRIEF} flow.steps=8 seed=1 hydra.run.dir=partner")
    line += " flow.partners=[partner,random]"
    whole = run(f"{PACE} {line}")
    broken = interrupted(f"{line} team.host={host}")
    shutil.rmtree("partner")
    resumed = resume(broken)
    assert resumed.hashes == whole.hashes
    assert resumed.curve("test/red/return") == whole.curve("test/red/return")


@pytest.mark.more
@pytest.mark.parametrize("learner", ["qmix", "maddpg", "sac", "nfsp"])
def test_a_learner_trains_beside_partners_that_die(learner):
    game = f"{zoo('Mortals', lives=[1, 3, 4])} env.teams=one"
    result = run(f"{game} {eager(learner)} flow.partners=[random] {BRIEF}")
    assert result.last("train/red/updates") > 0


@pytest.mark.more
@pytest.mark.parametrize(
    "game", ["env=speaker_listener", "env=tictactoe env.teams=one", "env=matrix flow=distributed"]
)
def test_groups_turns_masks_and_actors(game, monkeypatch):
    run_actors_locally(monkeypatch)
    result = run(f"{game} {eager('mappo')} flow.partners=[random] {BRIEF}")
    assert result.last("train/red/updates") > 0


@pytest.mark.more
def test_partners_play_on_a_gpu(gpu):
    line = f"env=matrix {eager('ippo')} {BRIEF} device=cuda"
    assert run(f"{line} flow.partners=[{run(line).folder}]").last("train/red/updates") > 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=matrix flow.learner_seats=2", "leaves none of the 2 agents"),
        ("env=matrix team=random", "a team of several agents that learns"),
        ("env=rock_paper_scissors", "a team of several agents that learns"),
    ],
    ids=["seats", "frozen", "alone"],
)
@pytest.mark.make_test("seats")
def test_bad_input_is_refused(line, words):
    assert words in refusal(f"{line} flow.partners=[random]")
