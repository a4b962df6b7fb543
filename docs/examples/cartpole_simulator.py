"""Plays Gymnasium's CartPole for a server, until that says that training is over.

python cartpole_simulator.py [URL] [SEED]
"""

import sys

import gymnasium

from runner.client import Client, EpisodeLostError, TrainingOverError


def play(client, game):
    episode = client.begin()
    observation, _ = game.reset()
    reward = 0.0
    while True:
        actions = episode.act({"agent": observation}, {"agent": reward})
        observation, reward, terminated, truncated, _ = game.step(actions["agent"])
        if terminated or truncated:
            episode.end({"agent": observation}, {"agent": reward}, truncated=not terminated)
            return


def main(url="http://127.0.0.1:8000", seed=None):
    game = gymnasium.make("CartPole-v1")
    game.reset(seed=None if seed is None else int(seed))
    with Client(url) as client:
        while True:
            try:
                play(client, game)
            except EpisodeLostError:  # the run was resumed, or this simulator was silent too long
                continue
            except TrainingOverError:
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
