import re
import socket
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import runner
from runner.client import EpisodeLostError, RefusedError, TrainingOverError
from runner.engine.external import testing as external_test
from tests.fakes.harness import MODEL_BASED, REWARDED, ROOT, custom, eager, refusal, run
from tests.fakes.simulators import (
    COUNTER,
    EXTERNAL,
    UNTESTED,
    abandon,
    block,
    count_up,
    forever,
    interrupt,
    with_simulators,
)
from tests.fakes.teams import BUILT

KEEPER = f"{COUNTER} {UNTESTED} team=dqn team.gamma=0.5 team.replay=100 flow.envs=3"


def replayed(result, team="red"):
    """The replay's decisions: (obs, reward, discount, next obs, the successor's obs)."""
    (replay,) = result.flow.hosts[team].team.replays
    rows, count = replay.rows, len(replay)
    obs, after = rows.seen.obs.features[:count, 0], rows.next.obs.features[:count, 0]
    successors = [None if row < 0 else obs[row] for row in replay.successor[:count]]
    return sorted(zip(obs, rows.reward, rows.discount, after, successors, strict=False))


@pytest.mark.parametrize("discount_per", ["decision", "tick"])
@pytest.mark.make_test("tick")
def test_a_slow_simulator_holds_none_up_and_each_reward_finds_its_action(discount_per):
    def simulator(client):
        slow = client.begin()
        slow.act({"agent": [10]})
        count_up(client, 0, 2)
        count_up(client, 20, 1, truncated=True)
        slow.act({"agent": [11]}, {"agent": 11})
        slow.step -= 1  # as if the answer had been lost
        slow.act({"agent": [11]}, {"agent": 11})
        slow.end({"agent": [12]}, {"agent": 12})

    line = f"{KEEPER} team.discount_per={discount_per} flow.steps=5 flow.record=true"
    result = with_simulators(line, simulator)
    assert replayed(result) == [
        (0, 1, 0.5, 1, 1),
        (1, 2, 0, 1, None),
        (10, 11, 0.5, 11, 11),
        (11, 12, 0, 11, None),
        (20, 21, 0.5, 21, None),
    ]
    assert (result.summary["steps"], result.summary["episodes"]) == (5, 3)
    assert list(result.curve("train/red/return").values()) == [3, 21, 23]
    assert list(result.curve("train/red/length").values()) == [2, 1, 2]
    recorded = list(runner.load_recording(result.folder))
    assert [each.view.obs.ravel().tolist() for each in recorded] == [
        [0, 1, 2],
        [20, 21],
        [10, 11, 12],
    ]
    assert [each.reward.ravel().tolist() for each in recorded] == [[1, 2], [21], [11, 12]]
    assert [each.truncated.any() for each in recorded] == [False, True, False]


@pytest.mark.parametrize("team", ["dqn", "vdn"])
@pytest.mark.make_test("dqn")
def test_an_abandoned_episode_is_no_ending_and_frees_its_copy(team):
    def simulator(client):
        lost = client.begin()
        lost.act({"agent": [10]})
        lost.act({"agent": [11]}, {"agent": 11})
        with pytest.raises(RefusedError, match=r"flow\.envs.*429"):
            client.begin()
        abandon(client, lost)
        count_up(client, 0, 1)
        with pytest.raises(EpisodeLostError):
            lost.act({"agent": [12]})
        count_up(client, 20, 1)

    line = f"{KEEPER} flow.envs=1 flow.steps=3 flow.record=true"
    result = with_simulators(line.replace("=dqn", f"={team}"), simulator)
    (replay,) = result.flow.hosts["red"].team.replays
    assert replay.rows.discount[:4].tolist() == [0.5, 1, 0, 0]
    assert replay.rows.reward[:4].ravel().tolist() == [11, 0, 1, 21]
    assert replay.successor[:4].tolist() == [1, -1, -1, -1]
    if team == "dqn":
        assert (11, 0, 1, 11, None) in replayed(result)
    assert list(result.curve("train/red/return").values()) == [1, 21]
    assert result.last("simulators/abandoned_episodes") == 1
    assert len(list(runner.load_recording(result.folder))) == 2


def test_turns_deaths_masks_and_verdicts_reach_the_right_teams():
    def simulator(client):
        episode = client.begin()
        only_0, only_1 = {"action_mask": [1, 0]}, {"action_mask": [False, True]}
        assert episode.act({"a": [1]}, infos={"a": only_1}) == {"a": 1}
        assert episode.act({"b": [2]}, {"a": 1}, infos={"b": only_0}) == {"b": 0}
        assert list(
            episode.act({"a": [3], "b": [4]}, {"a": 2, "b": 5}, terminated={"b": True})
        ) == ["a"]
        episode.end(
            {"a": [5]}, {"a": 4}, truncated=True, infos={"a": {"won": False}, "b": {"won": 1}}
        )

    result = with_simulators(
        f"{KEEPER} env.agents=[a,b] env.turn_based=true flow.steps=3", simulator
    )
    assert replayed(result, "red") == [(1, 3, 0.5, 3, 3), (3, 4, 0.5, 5, None)]
    assert replayed(result, "blue") == [(2, 5, 0, 2, None)]
    assert (result.last("train/red/win_rate"), result.last("train/blue/win_rate")) == (0, 1)


def test_a_rollout_has_its_steps_however_few_simulators_play():
    line = f"{COUNTER} {UNTESTED} team=ippo team.rollout=3 flow.envs=4 flow.steps=26"
    assert with_simulators(line, forever(count_up)).last("train/red/updates") == 2


def test_max_steps_cuts_an_endless_episode_into_pieces():
    result = with_simulators(f"{KEEPER} env.max_steps=2 flow.steps=4", partial(count_up, steps=99))
    assert replayed(result) == [
        (0, 1, 0.5, 1, 1),
        (1, 2, 0.5, 2, None),
        (2, 3, 0.5, 3, 3),
        (3, 4, 0.5, 4, None),
    ]


@pytest.mark.parametrize("team", ["dqn", "qmix", "dyna", "mpc", "dqn team.host=process"])
@pytest.mark.make_test("dqn")
def test_reported_actions_are_learned_from_and_recorded(team):
    def simulator(client):
        episode = client.begin()
        for action in script:
            assert episode.act({"agent": [0]}, actions={"agent": action}) == {"agent": action}
        episode.end()

    script = [1, 1, 0, 1, 0, 0, 0, 1, 1, 0, 1, 1]
    line = f"{COUNTER} {UNTESTED} team={team} flow.envs=2 flow.steps=12 flow.record=true"
    result = with_simulators(line, simulator)
    (episode,) = runner.load_recording(result.folder)
    assert episode.actions.ravel().tolist() == script
    learner = getattr(result.flow.hosts["red"], "team", None)
    if team in MODEL_BASED:
        assert learner.experience.replay.rows.chosen[0][:12].argmax(1).tolist() == script
    if team in ("dqn", "qmix", "dyna"):
        chosen = getattr(learner, "inner", learner).replays[0].rows.chosen
        chosen = chosen.groups[0] if team == "qmix" else chosen
        assert chosen.discrete[:12].ravel().tolist() == script
        assert chosen.exploratory[:12].all()


@pytest.mark.more
def test_a_continuous_learner_keeps_a_reported_action_in_its_own_units():
    line = f"{COUNTER.split(' env.action')[0]} {UNTESTED} team=sac team.replay=9 flow.steps=1"
    line += " env.action_space={type:Box,shape:[1],low:0,high:4}"
    result = with_simulators(line, partial(count_up, steps=1, actions={"agent": [3]}))
    assert result.flow.hosts["red"].team.replays[0].rows.chosen.continuous[0].tolist() == [0.5]


@pytest.mark.parametrize("team", ["ippo", "pqn", "sims"])
@pytest.mark.make_test("ippo")
def test_an_on_policy_learner_refuses_reported_actions_and_the_episode_goes_on(team):
    def simulator(client):
        episode = client.begin()
        with pytest.raises(RefusedError, match="on-policy") as refused:
            episode.act({"agent": [0]}, actions={"agent": 1})
        assert (refused.value.status, refused.value.field) == (422, "actions.agent")
        episode.act({"agent": [0]})
        episode.end()

    with_simulators(f"{COUNTER} {UNTESTED} team={team} flow.steps=1", simulator)


def bandit(client):
    """One step, in which the action that equals the observation pays."""
    cue = np.random.default_rng().integers(2)
    episode = client.begin()
    action = episode.act({"agent": [cue]})["agent"]
    episode.end({"agent": [0]}, {"agent": float(action == cue)})


@pytest.mark.parametrize("host", ["inline", "process"])
@pytest.mark.make_test("inline")
def test_several_simulators_train_a_policy_to_its_target_and_are_told_of_the_end(host):
    def simulator(client):
        with pytest.raises(TrainingOverError):
            while True:
                bandit(client)

    line = f"{COUNTER} team=ippo team.host={host} team.rollout=8 team.lr=0.002 flow.envs=4"
    line += " flow.steps=5000 flow.test_every=100 flow.test_episodes=30 flow.target=1"
    result = with_simulators(f"{line} flow.best_episodes=7", *[simulator] * 3)
    assert (result.test()["episodes"], result.test()["return"]) == (30, 1)
    assert result.summary["best_test"]["red"]["episodes"] == 7
    best = runner.load_policy(result.folder, pick="best")
    assert [best.act(np.array([cue], np.float32)) for cue in (0, 1)] == [0, 1]


def test_a_test_takes_whole_episodes_of_the_policy_alone_and_teaches_nothing():
    def simulator(client):
        count_up(client, 0, 2)  # the training
        lost = client.begin()
        lost.act({"agent": [50]})
        abandon(client, lost)
        spoiled = client.begin()
        spoiled.act({"agent": [60]})
        spoiled.act({"agent": [61]}, actions={"agent": 1})
        spoiled.end(rewards={"agent": 100})
        count_up(client, 10, 1)
        count_up(client, 20, 1)

    line = f"{KEEPER} flow.steps=2 flow.test_episodes=2"
    result = with_simulators(line, simulator)
    assert (result.test()["episodes"], result.test()["return"]) == (2, 16)
    assert result.summary["steps"] == 2
    assert [decision[0] for decision in replayed(result)] == [0, 1]


def test_a_simulator_that_plays_several_episodes_in_turn_gets_through_the_last_test():
    def simulator(client):
        count_up(client, 0, 1)  # the training
        episodes = [client.begin() for _ in range(3)]
        for episode in episodes:
            episode.act({"agent": [5]})
        for reward, episode in zip((100, 1, 2), reversed(episodes), strict=True):
            episode.end(rewards={"agent": reward})

    result = with_simulators(f"{KEEPER} flow.steps=1 flow.test_episodes=2", simulator)
    assert (result.test()["episodes"], result.test()["return"]) == (2, 1.5)
    assert len(replayed(result)) == 1


@pytest.mark.parametrize("endless", ["training", "last test", "earlier test"])
@pytest.mark.make_test("earlier test")
def test_an_episode_without_end_does_not_hold_up_the_run(endless, monkeypatch):
    def simulator(client):
        # This is the tests' patience alone. The server's own is still a minute.
        for game in client.flow.platform.external, client.flow._test_game:
            game.params = replace(game.params, idle_timeout=0.3)
        if endless != "training":
            count_up(client, 0, 2)
        forever(partial(count_up, steps=10**9))(client)

    monkeypatch.setattr(external_test, "ENDLESS_STEPS", 5)
    steps = 9 if endless == "earlier test" else 2
    line = f"{KEEPER} flow.steps={steps} flow.test_episodes=1 flow.test_after=2 flow.test_every=99"
    result = with_simulators(line, simulator)
    assert "does not seem to end" in " ".join(result.err.split())
    assert (result.summary["status"], result.summary["steps"]) == ("finished", steps)


@pytest.mark.more
def test_a_simulator_that_dies_in_every_episode_does_not_hold_up_the_run():
    def simulator(client):
        count_up(client, 0, 1)
        for _ in range(2):
            episode = client.begin()
            episode.act({"agent": [0]})
            abandon(client, episode)

    result = with_simulators(f"{KEEPER} flow.steps=1 flow.test_episodes=1", simulator)
    assert "keep abandoning" in " ".join(result.err.split())


@pytest.mark.more
def test_a_run_ends_without_its_last_test_if_the_simulators_have_left():
    line = f"{KEEPER} flow.steps=3 flow.test_episodes=2 flow.test_every=0 env.idle_timeout=0.5"
    result = with_simulators(line, count_up)
    assert "A test was dropped" in result.err
    assert (result.summary["status"], result.test()["episodes"]) == ("finished", 0)
    runner.load_policy(result.folder)


@pytest.mark.more
def test_training_goes_on_while_a_test_waits_for_a_silent_simulator():
    def simulator(client):
        count_up(client, 0, 4)
        silent = client.begin()
        silent.act({"agent": [0]})
        for _ in range(4):
            count_up(client, 0, 4)
        silent.end(rewards={"agent": 7})
        forever(count_up)(client)

    line = f"{COUNTER} team=ippo team.rollout=2 flow.envs=2 flow.steps=22"
    line += " flow.test_after=4 flow.test_every=7 flow.test_episodes=1"
    result = with_simulators(line, simulator)
    assert result.curve("test/red/return") == {20: 7, 22: 6}
    assert result.curve("train/red/updates")[20] == 5
    assert runner.load_policy(result.folder, pick="best")._stored.origin["steps"] == 4


def test_ctrl_c_needs_no_request_and_a_resume_truncates_the_running_episodes():
    def before(client):
        episodes.append(client.begin())
        episodes[0].act({"agent": [10]})
        episodes[0].act({"agent": [11]}, {"agent": 11})
        interrupt()

    def after(client):
        with pytest.raises(EpisodeLostError):
            type(episodes[0])(client, episodes[0].id).act({"agent": [12]})
        count_up(client, 0, 1)

    episodes = []
    stopped = with_simulators(f"{KEEPER} flow.steps=2 flow.record=true", before, status=130)
    assert (stopped.summary["status"], stopped.summary["steps"]) == ("interrupted", 1)
    resumed = with_simulators("resume=run env.idle_timeout=30", after)
    assert replayed(resumed) == [(0, 1, 0, 0, None), (10, 11, 0.5, 11, 11), (11, 0, 1, 11, None)]
    assert resumed.curve("train/red/return") == {2: 1}
    assert len(list(runner.load_recording("run"))) == 1
    assert "The run had ended" in run("resume=run").out


@pytest.mark.more
def test_ctrl_c_before_any_simulator_and_during_the_last_test_can_be_resumed():
    def leaves_the_test(client):
        count_up(client)
        client.begin().act({"agent": [0]})
        interrupt()

    line = f"{KEEPER} flow.steps=3 flow.test_episodes=1 flow.test_every=0"
    with_simulators(line, lambda _: (time.sleep(0.3), interrupt()), status=130)
    assert with_simulators("resume=run", leaves_the_test, status=130).summary["steps"] == 3
    assert with_simulators("resume=run", count_up).test()["return"] == 6


def mortals(client, rng):
    """Two agents with masks and a state. One dies early, and some steps have one agent's turn."""
    episode = client.begin()
    living = ["a_0", "a_1"]
    for step in range(5):
        acting = living if step != 1 else living[:1]
        dying = {"a_1": True} if step == 3 else {}
        actions = episode.act(
            {agent: rng.random(2) for agent in acting},
            dict.fromkeys(living, rng.random()),
            terminated=dying,
            infos={agent: {"action_mask": [1, 0, 1]} for agent in acting},
            state=rng.random(3),
        )
        living = [agent for agent in living if agent not in dying]
        assert set(actions) == set(acting) - set(dying) and 1 not in actions.values()
        time.sleep(rng.random() / 500)
    episode.end({"a_0": [0, 0]}, {"a_0": 1}, truncated=rng.random() < 0.5, state=[0, 0, 0])


@pytest.mark.parametrize(
    "team",
    [
        *(eager(team) for team in [*REWARDED, "dyna", "me_ppo", "mpc"] if "_policy" not in team),
        f"{eager('mappo')} team.recurrent=true team.communication=mean env.signal=red",
        f"{eager('maddpg')} env.teams=each team.recurrent=true",
    ],
    ids=lambda line: line.split()[0][5:] + "-recurrent" * ("recurrent" in line),
)
@pytest.mark.make_test("mappo-recurrent")
def test_every_learner_trains_with_simulators_at_different_paces(team):
    line = f"{EXTERNAL} env.agents=[a_0,a_1] env.observation_space={{type:Box,shape:[2]}}"
    line += " env.action_space={type:Discrete,n:3} env.state_space={type:Box,shape:[3]}"
    line += f" {team} flow.envs=3 flow.steps=80 flow.test_every=0 flow.test_episodes=2"
    line += " flow.checkpoint_every=0" + " team.warmup=16" * ("mpc" in team or "me_ppo" in team)
    simulators = [forever(partial(mortals, rng=np.random.default_rng(i))) for i in range(2)]
    result = with_simulators(line, *simulators)
    assert result.last("train/red/updates") > 0
    assert result.test()["length"] == result.last("train/red/length") == 5


@pytest.mark.more
@pytest.mark.parametrize("team", ["mappo", "qmix"])
def test_simulators_train_and_test_on_a_gpu(team, gpu):
    line = f"{COUNTER} {eager(team)} team.recurrent=true device=cuda flow.envs=2 flow.steps=30"
    line += " flow.test_every=0 flow.test_episodes=1 flow.checkpoint_every=0"
    actions = {"agent": 1} if team == "qmix" else None

    def simulator(client):
        count_up(client, actions=actions)
        forever(count_up)(client)

    result = with_simulators(line, simulator)
    assert result.last("train/red/updates") > 0
    assert result.test()["return"] == 6


@pytest.mark.more
def test_the_game_of_the_docs_trains_with_its_groups_and_teams():
    def play(client):
        episode = client.begin()
        seen = {"position": [0, 1], "ships": [[1, 2, 3], [4, 5, 6]]}
        actions = episode.act(dict.fromkeys(client.spec()["agents"], seen), state=[0] * 12)
        assert actions["tug_1"] in range(5) and len(actions["crane"]) == 2
        episode.end(rewards={"crane": 1})

    Path("my_conf/env").mkdir(parents=True)
    Path("my_conf/env/harbour.yaml").write_text(block("external.md", "yaml"))
    line = "--config-dir my_conf env=harbour env.port=0 team=mappo team.rollout=2 flow.envs=2"
    result = with_simulators(f"{line} flow.steps=9 {UNTESTED}", forever(play))
    assert result.summary["teams"]["red"]["agents"] == ["tug_0", "tug_1"]
    assert (result.last("train/blue/return"), result.last("train/blue/updates")) == (1, 2)


@pytest.mark.more
def test_a_users_learner_is_warned_of_turns_and_learns(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    line = COUNTER.replace("Box,shape:[1]", "Discrete,n:2")
    line += " team=custom team.algorithm=my_learner:Tabular flow.steps=300 flow.envs=2"
    result = with_simulators(f"{line} flow.test_every=0", forever(bandit), forever(bandit))
    assert result.test()["return"] == 1
    assert "must handle turns" in result.err


@pytest.mark.more
def test_a_class_for_hmp_plays_one_simulator_at_a_time_and_gets_each_reward_at_once():
    line = f"{COUNTER} {custom('ForHMP')} flow.steps=3 flow.test_every=0 flow.test_episodes=1"
    assert "Set it to 1" in refusal(line)
    assert with_simulators(f"{line} flow.envs=1", forever(count_up)).test()["return"] == 6
    assert [call["reward"].item() for call in BUILT[-1].hooked] == [1, 2, 3] * 2


def documented(page):
    (line,) = re.findall(r"^marl-run (.+)$", (ROOT / "docs" / page).read_text(), re.M)
    return f"{line} env.port=0 {UNTESTED}"


@pytest.mark.more
def test_the_cartpole_simulator_of_the_docs_plays_until_training_is_over():
    def simulator(client):
        script = ROOT / "docs" / "examples" / "cartpole_simulator.py"
        subprocess.run([sys.executable, script, client.url], check=True, timeout=100)

    result = with_simulators(f"{documented('external.md')} flow.steps=200", simulator)
    assert result.last("train/red/return") == result.last("train/red/length") > 7


@pytest.mark.more
def test_the_curl_example_plays_a_whole_episode():
    def simulator(client):
        script = (
            f"URL={client.url} no_proxy=127.0.0.1; export no_proxy\n{block('serving.md', 'bash')}"
        )
        said.append(subprocess.check_output(["bash", "-c", script], text=True))

    said = []
    result = with_simulators(f"{documented('serving.md')} flow.episodes=1", simulator)
    steps = result.summary["steps"]
    assert re.fullmatch(rf"Position -?\d+ after {steps} steps\n", said[0])
    assert result.last("train/red/return") == -steps


def test_the_token_is_needed_and_is_stored_nowhere(monkeypatch):
    def simulator(client):
        with pytest.raises(RefusedError, match="401"), type(client)(client.url, "wrong") as other:
            other.begin()
        count_up(client)

    monkeypatch.setenv("MARL_TOKEN", "open-sesame")
    result = with_simulators(f"{COUNTER} {UNTESTED} team=random flow.steps=3", simulator)
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"open-sesame" not in stored + (result.out + result.err).encode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("env.host=0.0.0.0", "needs a token"),
        ("flow=evaluate", "needs flow=train_test"),
        ("flow=self_play", "needs flow=train_test"),
        ("flow=psro", "needs flow=train_test"),
        ("flow=distributed", "flow.actors=.* cannot go with env=external"),
        ("flow.workers=2", "flow.workers=2 cannot go"),
        ("flow.partners=[random]", "flow.partners=.* cannot go"),
        ("flow.stages=[{steps:9}]", "flow.stages=.* cannot go"),
        ("+flow.test_on.long={max_steps:9}", "flow.test_on=.* cannot go"),
        ("flow.video=true", "no pictures"),
        ("flow.align_episodes=true", "its own pace"),
        ("env.agents=[a,a]", "an id twice"),
        ("env.state_space=4", "env.state_space=4 is no space"),
        ("env.port=70000", "env.port=70000 should be"),
    ],
)
@pytest.mark.make_test("env.host=0.0.0.0-needs a token", "flow=evaluate-needs flow=train_test")
def test_what_cannot_work_is_refused_at_the_start(change, message, monkeypatch):
    monkeypatch.delenv("MARL_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It has listened."))
    assert re.search(message, refusal(f"{COUNTER} team=random {change}"))


def test_missing_spaces_and_a_port_in_use_are_one_error_each():
    assert "has no observation_space" in refusal(f"{EXTERNAL} team=random")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"env.port={port} is in use" in refusal(f"{COUNTER} team=random env.port={port}")
