"""`team.communication`: teammates exchange learned messages before they act."""

from pathlib import Path

import numpy as np
import pytest
import torch

import runner
from runner.learn import each_group
from tests.fakes.actors import run_actors_locally
from tests.fakes.batches import constant_outputs, rollout_of
from tests.fakes.harness import (
    BRIEF,
    ROOT,
    eager,
    interrupted,
    ready,
    refusal,
    resume,
    run,
    struck,
    train,
    zoo,
)

EXAMPLES = ROOT / "docs" / "examples"
HATS = f"env=custom env.game={EXAMPLES}/hats.py:Hats"
BRIEFING = "env=custom env.game=tests.fakes.messages:Briefing"
ABSENCES = f"{BRIEFING} +env.absences=true"
MEAN, ATTENTION = "team.communication=mean", "team.communication=attention"
SHORT = "flow.envs=16 flow.test_every=0 flow.test_episodes=96 team.lr=3e-3"
REFUSED = "nfsp", "sims", "bc", "happo"
LISTENERS, SPEAKER = 0, 1  # the groups of `Briefing`

each_kind = pytest.mark.parametrize("kind", ["mean", "attention"])


@pytest.mark.parametrize("kind", ["none", "mean", "attention"])
@pytest.mark.parametrize("learner", ["ippo", "qmix"])
@pytest.mark.make_test("ippo-attention")
def test_agents_learn_their_own_hats_only_from_messages(learner, kind):
    game = f"{HATS} +env.agents=2 +env.colours=3"
    trained = run(f"{game} {eager(learner)} team.communication={kind} {SHORT} flow.steps=1500")
    if kind == "none":
        assert trained.test()["return"] < 0.5
        return
    assert trained.test()["return"] == 1
    assert run(f"flow=evaluate team=saved team.load={trained.folder}").test()["return"] == 1
    policy = runner.load_policy(trained.folder)
    for hats in np.ndindex(3, 3):
        guesses = policy.act(dict(zip(policy.agents, np.roll(hats, -1), strict=True)))
        assert tuple(guesses.values()) == hats


@pytest.mark.parametrize(
    ("learner", "steps"), [("mappo", 1200), ("dqn", 1200), ("ddpg", 1200), ("masac", 2400)]
)
@pytest.mark.more
def test_a_speaker_without_rewards_learns_to_brief_another_group(learner, steps):
    trained = run(f"{BRIEFING} {eager(learner)} {MEAN} {SHORT} flow.steps={steps}")
    assert trained.test()["return_sum"] == 2


def untrained(learner, keys):
    """A team that has played with absences, and has made no update."""
    waits = "team.rollout=99" if learner == "ippo" else "team.warmup=999 team.epsilon=0"
    line = f"{ABSENCES} team={learner} {waits} team.normalize=none {keys}"
    return train(f"{line} {BRIEF} flow.test_episodes=0")["red"]


def log_probs(team, batch):
    pairs = zip(team.actor(batch), batch.action, strict=True)
    return batch.join([policy.log_prob(action) for policy, action in pairs])


NETWORKS = {
    "mean": MEAN,
    "recurrent": f"{ATTENTION} team.recurrent=true team.sequence=4 team.message_rounds=2",
    "unshared": f"{ATTENTION} team.share=none",
    "shared": f"{MEAN} team.share=team team.recurrent=true",
}


@pytest.mark.parametrize("keys", NETWORKS.values(), ids=NETWORKS)
def test_a_rollout_has_the_probabilities_with_which_the_team_acted(keys):
    team = untrained("ippo", keys)
    for batch in team.minibatches(rollout_of(team), 2):
        acts = batch.acts
        assert not acts.all()
        torch.testing.assert_close(
            log_probs(team, batch)[acts], batch.log_prob[acts], atol=1e-6, rtol=0
        )


@pytest.mark.parametrize("keys", NETWORKS.values(), ids=NETWORKS)
@pytest.mark.make_test("recurrent")
def test_a_replayed_batch_has_the_greedy_actions_that_the_team_took(keys):
    team = untrained("qmix", keys)
    batch, _ = team._sample(team.replays[0], 0, 0, 1, team.rng)
    greedy = batch.join([q.argmax(-1) for q in team.q_values(batch)])
    taken = batch.join([action.discrete for action in each_group(batch.action)])
    assert torch.equal(greedy[batch.acts], taken[batch.acts])


@each_kind
def test_an_agent_that_does_not_act_is_silent(kind):
    team = untrained("ippo", f"team.communication={kind} team.message_rounds=2")
    rollout = rollout_of(team)
    before = log_probs(team, rollout)
    speaker = rollout.groups[SPEAKER].seen
    speaker.obs.features[:] = speaker.obs.features.roll(1, -1)  # another cue
    has_changed = log_probs(team, rollout) != before
    assert torch.equal(has_changed, speaker.acts.expand(-1, 3))

    def listeners(cue, is_alive):
        alive = np.array([[True, is_alive, True]])
        obs = [np.zeros((1, 2, 2), np.float32), np.array([[cue]])]
        view = runner.View(obs, acts=alive, alive=alive, first=np.array([True]))
        return team.policy().probabilities(view, None, "sample")[LISTENERS]

    assert (listeners(0, False) == listeners(1, False)).all()
    assert (listeners(0, True) != listeners(1, True)).any()


@each_kind
def test_a_listeners_loss_has_a_gradient_for_the_speaker_where_that_acts(kind):
    team = untrained("ippo", f"team.communication={kind}")
    rollout, speaker = rollout_of(team), team.actors[SPEAKER].network
    weights = speaker.body.layers[0].weight, speaker.communication.rounds[0].message.weight
    speaks = rollout.groups[SPEAKER].seen.acts[:, 0].numpy()

    def gradients(batch):
        return torch.autograd.grad(log_probs(team, batch)[:, 0].sum(), weights)

    assert all(gradient.any() for gradient in gradients(rollout.select(speaks)))
    assert not any(gradient.any() for gradient in gradients(rollout.select(~speaks)))


def test_with_share_none_each_agent_speaks_and_listens_by_its_own_weights():
    team = untrained("ippo", f"{MEAN} team.share=none")
    rollout = rollout_of(team)
    layers = team.actors[LISTENERS].network.communication.rounds[0]
    loss = log_probs(team, rollout)[:, 0].sum()
    message, update = torch.autograd.grad(loss, [layers.message.weight, layers.update.weight])
    assert message.flatten(1).any(1).tolist() == [False, True]
    assert update.flatten(1).any(1).tolist() == [True, False]


def test_with_share_team_the_groups_have_the_same_weights_for_messages():
    listeners, speaker = untrained("ippo", f"{MEAN} team.share=team").actors
    assert listeners.network.communication.rounds is speaker.network.communication.rounds


@pytest.mark.more
def test_ppo_bootstraps_an_agent_that_is_truncated_before_its_teammate():
    game = zoo("Mortals", lives=[1, 3], flags="truncate")
    keys = "team.rollout=99 team.gamma=0.5 team.gae_lambda=1 team.normalize_rewards=false"
    line = f"{game} team=ippo {MEAN} {keys} team.normalize_values=false"
    team = train(f"{line} {BRIEF} flow.envs=1 flow.steps=3 flow.test_episodes=0")["red"]
    constant_outputs(team.critic.groups[0].network, [8.0])
    rollout = team.with_advantages(rollout_of(team))
    assert rollout.value_target[0, 0] == rollout.reward[0, 0] + 0.5 * 8
    assert rollout.weight[:, 0].tolist() == [1, 0, 0]  # so the critic learns nothing more of it


@pytest.mark.more
def test_an_independent_q_learner_counts_the_rewards_that_come_while_it_is_off_turn():
    game = f"{zoo('Turns', payoffs=[[0, 0], [1, 0], [0, -1]])} env.teams=one"
    keys = "team.gamma=0.5 team.n_step=1"
    team = train(f"{game} {eager('dqn')} {MEAN} {keys} {SHORT} flow.steps=2000")["red"]
    batch, _ = team._sample(team.replays[0], 0, 0, 1, team.rng)
    value = team.action_value(batch, team.q_values(batch), batch.action)
    time = (batch.obs[..., 0] * batch.acts).sum(1).long()
    expected = torch.tensor([[0.5, -0.25], [1, -0.5], [0, -1]])[time]
    torch.testing.assert_close(value, expected, atol=0.05, rtol=0)


@pytest.mark.parametrize("learner", ["dqn", "td3"])
@pytest.mark.more
def test_an_interrupted_run_ends_as_an_unbroken_one(learner):
    memory = "team.recurrent=true team.sequence=4 team.hidden=[8]"
    line = f"{ABSENCES} {eager(learner)} {ATTENTION} {memory} flow.steps=210"
    assert resume(interrupted(line)).hashes == run(struck(line, "SIGTERM")).hashes


MORTALS = zoo("Mortals", lives=[2, 4, 5])  # with masks
CONTINUOUS = "env=spread env.agents=2 env.continuous=true env.max_steps=6"
PAIRINGS = {
    **{f"masks-{name}": f"{MORTALS} {eager(name)}" for name in ("ippo", "dqn", "qmix", "sac")},
    "ou": f"{CONTINUOUS} {eager('ddpg')} team.exploration=ou",
    "beta": f"{CONTINUOUS} {eager('ippo')} team.distribution=beta team.share=none",
    "priorities": f"{ABSENCES} {eager('dqn')} team.priority=0.6 team.duelling=false",
    "others": f"env=skirmish env.agents=2 env.ticks=9 {eager('dqn')} team.learn_from_others=true",
    "images": f"env=custom env.game={EXAMPLES}/my_orchard.py:Orchard {eager('ippo')} "
    "team.read_as=image",
    "network": f"{BRIEFING} {eager('ippo')} team.network={EXAMPLES}/my_network.py:Residual",
    "curiosity": f"{MORTALS} {eager('ippo')} team.algorithm={EXAMPLES}/curiosity.py:CuriousPPO",
    "mat": f"{ABSENCES} {eager('mat')} team.epochs=1",
    "coma": f"{MORTALS} team=on_policy team.algorithm={EXAMPLES}/coma.py:COMA team.rollout=8",
    "self_play": f"env=skirmish env.agents=2 env.ticks=9 {eager('ippo')} flow=self_play "
    "flow.match_episodes=1 flow.snapshot_every=40",
}


@pytest.mark.parametrize("line", PAIRINGS.values(), ids=PAIRINGS)
@pytest.mark.more
def test_it_trains_and_its_stored_policy_plays(line):
    trained = run(f"{line} {ATTENTION} {BRIEF} flow.steps=80")
    assert trained.last("train/red/updates") > 0
    run(f"flow=evaluate team=saved team.load={trained.folder} flow.test_episodes=2")


@pytest.mark.parametrize("option", ["dyna", "me_ppo"])
@pytest.mark.more
def test_a_learner_communicates_in_a_model(option):
    line = f"{CONTINUOUS} {eager(option)} team.warmup=40 team.learner.communication=mean {BRIEF}"
    team = train(line)["red"]
    assert team.policy().communicates and all(team.inner.actor_optimizer.steps[:2])


@pytest.mark.more
def test_a_hosted_team_learns_as_an_inline_one():
    line = f"{ABSENCES} {eager('ippo')} {MEAN} {BRIEF}"
    assert run(f"{line} team.host=process").hashes == run(line).hashes


@pytest.mark.more
def test_it_learns_from_actors(monkeypatch):
    run_actors_locally(monkeypatch)
    flow = f"flow=distributed {SHORT} flow.steps=1200"
    assert run(f"{BRIEFING} {eager('ippo')} {MEAN} {flow}").test()["return_sum"] == 2


@pytest.mark.parametrize("learner", ["ippo", "dqn", "sac"])
@pytest.mark.more
def test_it_runs_on_a_gpu(learner, gpu):
    line = f"{ABSENCES} {eager(learner)} {ATTENTION} team.hidden=[8] team.share=none device=cuda"
    assert run(f"{line} {BRIEF} flow.steps=40 flow.test_episodes=1").last("train/red/updates") > 0


@pytest.mark.more
def test_the_exact_return_is_that_of_the_messages():
    line = f"env=matrix 'env.payoffs=[[0,1],[1,0]]' {eager('ippo')} {MEAN} {SHORT} flow.steps=1000"
    assert run(f"{line} flow.objective=nash_conv").last("test/nash_conv") == 0


@pytest.mark.parametrize("learner", REFUSED)
def test_a_learner_that_trains_each_agent_alone_refuses_it(learner):
    error = refusal(f"{ready(learner, BRIEFING)} {MEAN}")
    assert "team.communication" in error and "Set it to none" in error


def test_a_users_learner_must_say_that_it_takes_joint_batches():
    Path("alone.py").write_text(
        "from runner.learn import OnPolicy\nclass Alone(OnPolicy):\n def update(self, rollout): ..."
    )
    error = refusal(f"{BRIEFING} team=on_policy team.algorithm=alone.py:Alone {MEAN}")
    assert "joint = True" in error


@pytest.mark.more
def test_a_subclass_that_only_learns_differently_is_stored_as_its_base():
    Path("mine.py").write_text("from runner.algorithms import PPO\nclass Mine(PPO): ...")
    folder = run(f"{BRIEFING} {eager('ippo')} team.algorithm=mine.py:Mine {MEAN} {BRIEF}").folder
    Path("mine.py").unlink()
    assert runner.load_policy(folder)._team.policy().communicates


def test_a_policy_is_not_loaded_into_another_kind_of_communication():
    folder = run(f"{BRIEFING} team=ippo {MEAN} {BRIEF}").folder
    assert "Set team.communication=mean" in refusal(f"{BRIEFING} team=ippo team.load={folder}")


@pytest.mark.more
def test_a_team_of_one_has_no_use_for_it():
    line = f"env=cartpole {eager('ippo')} {BRIEF}"
    typed = run(f"{line} {MEAN}")
    assert "team.communication has no effect. It needs a team of several agents." in typed.err
    assert typed.hashes == run(line).hashes


def test_a_message_size_needs_communication():
    line = f"{BRIEFING} team=ippo team.message_size=4 {BRIEF} flow.steps=4"
    assert "It needs communication=mean or attention." in run(line).err
    assert "no effect" not in run(f"{line} {MEAN}").err


def test_a_game_with_turns_gets_a_warning():
    line = f"{zoo('Nim')} env.teams=one {MEAN} {BRIEF} flow.steps=4"
    assert run(line).err.count("hear only teammates that act on the same tick") == 1
