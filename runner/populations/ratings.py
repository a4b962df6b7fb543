"""Maximum-likelihood Elo ratings, whatever the order of the matches (Bradley and Terry 1952)."""

import math
from collections.abc import Callable, Hashable, Mapping
from itertools import combinations

import numpy as np
from scipy import optimize, special

from runner.core.trees import Array
from runner.populations.payoffs import Match, Profile

POINTS_PER_LOGIT = 400 / math.log(10)  # a lead of 400 stands for odds of ten to one


def elo(
    matches: Mapping[Profile, Match], player_id: Callable[[int, int], Hashable]
) -> dict[Hashable, float]:
    """Ratings with a mean of 0, by player. `player_id(team, member)` identifies a player.

    Every pair of teams in a match counts. Each pairing gets one extra episode, a draw, so that a
    player who never loses has a finite rating.
    """
    index_of: dict[Hashable, int] = {}
    pairings = []
    for profile, match in matches.items():
        players = [player_id(team, member) for team, member in enumerate(profile)]
        for player in players:
            index_of.setdefault(player, len(index_of))
        for team, opponent in combinations(range(len(profile)), 2):
            score = match.episodes * match.score(team, opponent) + 0.5
            episodes = match.episodes + 1
            pairings.append((index_of[players[team]], index_of[players[opponent]], score, episodes))
    if not pairings:
        return dict.fromkeys(index_of, 0.0)
    logits = _fit_bradley_terry(pairings, len(index_of))
    ratings = POINTS_PER_LOGIT * (logits - logits.mean())
    return dict(zip(index_of, ratings.tolist(), strict=True))


def _fit_bradley_terry(pairings: list[tuple[int, int, float, int]], players: int) -> Array:
    """Each player's strength, such that a difference is the log-odds of winning.

    A pairing has two players' indices, the first one's total score, and the number of episodes.
    """
    first, second, scores, episodes = map(np.array, zip(*pairings, strict=True))

    def loss_and_gradient(strengths: Array) -> tuple[float, Array]:
        lead = strengths[first] - strengths[second]
        negative_log_likelihood = (episodes * np.logaddexp(0, lead) - scores * lead).sum()
        residual = episodes * special.expit(lead) - scores
        gradient = np.bincount(first, residual, players) - np.bincount(second, residual, players)
        return negative_log_likelihood, gradient

    result = optimize.minimize(
        loss_and_gradient,
        np.zeros(players),
        method="L-BFGS-B",
        jac=True,
        options={"ftol": 1e-14, "gtol": 1e-8},
    )
    return result.x
