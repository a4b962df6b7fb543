import pytest

from tests.fakes.harness import BRIEF, refusal, run, zoo

EVALUATE = "flow=evaluate flow.test_episodes=2"


def test_it_plays_the_game_of_the_loaded_run_unless_told_otherwise():
    folder = run(f"env=spread env.agents=2 env.max_steps=7 team=ippo {BRIEF}").folder
    line = f"{EVALUATE} team=saved team.load={folder}"
    result = run(line)
    assert (len(result.summary["teams"]["red"]["agents"]), result.test()["length"]) == (2, 7)
    assert run(f"{line} env.max_steps=9").test()["length"] == 9
    real = "env=pettingzoo env.id=mpe2.simple_spread_v4 +env.args.N=2"
    assert run(f"{line} {real}").test()["length"] == 25


def test_a_team_can_play_the_policy_of_another():
    folder = run(f"env=rock_paper_scissors team=constant +blue.action=1 {BRIEF}").folder
    line = f"{EVALUATE} team=constant team@red=saved red.load={folder}/policies/blue"
    assert run(line).test()["return"] == 1


def test_a_policy_keeps_its_test_mode():
    folder = run(f"env=matrix team=ippo team.test_mode=sample {BRIEF}").folder
    line = f"flow=evaluate team=saved team.load={folder}"
    assert run(line).test()["return"] not in (0, 1, 2)
    assert run(f"{line} team.test_mode=greedy").test()["return"] in (0, 1, 2)


def test_it_warns_of_a_learner_that_has_learned_nothing():
    assert "Team red plays untrained" in run(f"{EVALUATE} env=spread team=ippo").err


def test_a_run_without_such_a_team_is_refused():
    folder = run(f"env=tag team=random {BRIEF}").folder
    error = refusal(f"{EVALUATE} team=saved team.load={folder} env.teams=each")
    assert "has no policy of a team green" in error


def test_it_warns_if_the_agents_stand_in_another_order():
    folder = run(f"{zoo('Mortals', lives=[1, 1], names=['a0', 'a1'])} {BRIEF}").folder
    line = f"{EVALUATE} team=saved team.load={folder}"
    assert "swapped roles" not in run(line).err
    assert "swapped roles" in run(f"{line} env.args.names=[a1,a0]").err


@pytest.mark.more
def test_a_pick_beside_a_policy_file_gets_a_warning():
    folder = run(f"env=rock_paper_scissors team=random {BRIEF} flow.steps=4").folder
    file = folder / "policies/red/last"
    line = f"{EVALUATE} team=saved team.pick=best"
    assert "team.pick=best has no effect" in run(f"{line} team.load={file}").err
    assert "no effect" not in run(f"{line} team.load={folder}").err
    players = f"flow.players=[random,{{load:{file},pick:best}}]"
    tournament = run(f"flow=tournament env=rock_paper_scissors {players} flow.test_episodes=1")
    assert "flow.players.1.pick=best has no effect" in tournament.err
