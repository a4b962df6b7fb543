import pytest

from tests.fakes.harness import (
    BRIEF,
    IMITATORS,
    ROOT,
    custom,
    eager,
    gym,
    record,
    refusal,
    run,
    zoo,
)

SHORT = "flow.envs=8 flow.test_every=0 team.batch=64 team.updates_per_step=0.5 flow.steps=400"


@pytest.mark.parametrize(
    ("game", "teacher", "best"),
    [
        pytest.param(gym("Aim"), "team.action=[9,-1]", 0, id="continuous"),
        pytest.param(
            gym("Lock"), "team.action={dials:[3,2],pins:[0,1,0]}", 4, id="nested_discrete"
        ),
    ],
)
@pytest.mark.parametrize("learner", IMITATORS)
@pytest.mark.make_test("bc-nested_discrete")
def test_it_plays_as_the_recorded_team_did(learner, game, teacher, best):
    """No `make_test` here: by this test, `make test` trains every option in IMITATORS."""
    recording = record(f"{game} team=constant {teacher}")
    result = run(f"{game} team={learner} team.recording={recording} {SHORT}")
    assert result.test()["return"] == pytest.approx(best, abs=0.1)


@pytest.mark.more
def test_it_remembers_as_the_teacher_did_and_ppo_can_continue_from_it():
    game = f"env=gymnasium env.id={ROOT}/docs/examples/my_puzzles.py:Cue +env.args.delay=2"
    line = f"{game} {eager('ippo')} team.recurrent=true flow.test_every=0"
    recording = record(f"{game} {custom('Recaller')}", 50)
    clone = run(f"{game} team=bc team.recurrent=true team.recording={recording} {SHORT}")
    assert clone.test()["return"] == 1
    line += f" team.load={clone.folder}"
    assert run(f"{line} flow.steps=16").test()["return"] == 1
    assert "Set team.activation=tanh" in refusal(
        f"{line} team.load={clone.folder} team.activation=elu"
    )


def test_all_agents_learn_from_a_smaller_team():
    recording = record(f"{zoo('Mortals', lives=[3])} team=constant team.action=1")
    line = f"{zoo('Mortals', lives=[3] * 3)} team=bc team.share=none team.test_mode=sample"
    line += f" team.recording={recording} team.normalize=none team.hidden=[]"
    assert run(f"{line} {SHORT} team.lr=0.1").test()["return"] > 5.9


@pytest.mark.more
def test_a_recording_that_does_not_fit_is_refused():
    recording, empty = record("env=tag team=random"), run(f"env=tag team=random {BRIEF}").folder
    for line, words in [
        ("", "team.recording=null should name a run"),
        ("team.recording=nowhere", "team.recording=nowhere is no folder or file"),
        (f"team.recording={empty}", "holds no episodes. Make some with flow.record=true"),
        (f"team.recording={empty}/summary.json", "is no recording, or is damaged"),
        (f"team.recording={recording}/recording/blue", "is of 1 agent with observations Box(14)"),
        (f"team.recording={recording} env.teams={{cats:'adv*',mice:'agent*'}}", "but no cats"),
    ]:
        assert words in refusal(f"env=tag team=bc {line}")
