import pytest

from tests.fakes.harness import BRIEF, eager, refusal, run, train, zoo


def test_a_signal_is_the_teams_own_and_lasts_an_episode():
    line = "env=signal env.rounds=2 env.signal_values=3 team=ippo flow.envs=50 flow.test_episodes=0"
    views = [train(f"{line} flow.steps={steps}") for steps in (50, 100, 150)]
    first, second, later = (teams["red"].acted.view.obs["signal"] for teams in views)
    assert (first == second).all() and (first != later).any()
    assert (first[:, 0] == first[:, 1]).all() and set(first.ravel()) == {0, 1, 2}
    assert views[0]["blue"].acted.view.obs.shape == (50, 1, 7)


@pytest.mark.more
def test_any_game_takes_a_signal():
    line = f"{zoo('Mortals', lives=[2, 4, 5])} env.teams=each env.signal=blue {eager('mappo')}"
    assert run(f"{line} {BRIEF}").hashes == run(f"{line} {BRIEF} flow.workers=1").hashes
    assert "Choose from: blue, red" in refusal("env=tag env.signal=green")
