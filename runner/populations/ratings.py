"""Elo ratings that fit a set of matches best, whatever their order (Bradley and Terry 1952)."""

import math
from collections.abc import Callable, Hashable, Mapping
from itertools import combinations

import numpy as np
from scipy import optimize, special

from runner.populations.payoffs import Match, Profile

POINTS = 400 / math.log(10)  # a lead of 400 stands for odds of ten to one


def elo(
    matches: Mapping[Profile, Match], who: Callable[[int, int], Hashable]
) -> dict[Hashable, float]:
    """Ratings with a mean of 0, by `who(team, member)`. Every two teams of a match count.

    Each pairing is given one more episode, a draw, so that who never loses has a finite rating.
    """
    names: dict[Hashable, int] = {}
    pairings = []
    for profile, match in matches.items():
        seated = [names.setdefault(who(*own), len(names)) for own in enumerate(profile)]
        for one, other in combinations(range(len(profile)), 2):
            score = match.episodes * match.score(one, other) + 0.5
            pairings.append((seated[one], seated[other], score, match.episodes + 1))
    if not pairings:
        return dict.fromkeys(names, 0.0)
    first, second, scores, counts = map(np.array, zip(*pairings, strict=True))

    def loss(ratings: np.ndarray) -> tuple[float, np.ndarray]:
        lead = ratings[first] - ratings[second]
        excess = counts * special.expit(lead) - scores
        slope = np.bincount(first, excess, len(names)) - np.bincount(second, excess, len(names))
        return (counts * np.logaddexp(0, lead) - scores * lead).sum(), slope

    options = {"ftol": 1e-14, "gtol": 1e-8}
    found = optimize.minimize(loss, np.zeros(len(names)), (), "L-BFGS-B", True, options=options).x
    return dict(zip(names, (POINTS * (found - found.mean())).tolist(), strict=True))
