"""The multi-agent transformer (Wen et al. 2022).

An encoder attends over the agents' observations, and gives a representation of each. A decoder
then picks their actions in turn, each from the actions before it:

    pi(a | o) = prod_m pi(a^m | encoded o, a^1, ..., a^(m-1))

Both learn by PPO from the team's reward. The encoder has a head for each agent's value, and the
advantage is that of their mean. Agents that are dead or off turn are not attended to.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from runner.algorithms.ppo import PPO
from runner.config.needs import Need, Needs
from runner.config.ranges import Few
from runner.core.errors import ParamError
from runner.core.protocols import Mode
from runner.core.trees import Tree
from runner.learn import Batch, Chosen, JointPolicy, Optimizer, StochasticActor, each_group
from runner.nets import Action, ActionDistribution, Network, Normalizer


class MAT(PPO):
    """The multi-agent transformer (Wen et al. 2022), whose agents choose one after the other.

    It is a joint PPO. Its policy is a `JointPolicy`, and its critic a head on that one's encoder.
    """

    @dataclass(frozen=True)
    class Params(PPO.Params):
        width: Few
        blocks: Few
        heads: Few

        NEEDS: ClassVar[Needs] = (
            Need(
                "critic critic_hidden critic_network critic_network_args critic_lr critic_encoder",
                "a critic of its own, and MAT's is a head on its encoder",
                lambda *_: False,
            ),
        )

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.width % self.heads:
                raise ParamError("width", f"should be a multiple of the {self.heads} heads")

    params: Params
    live_policy: "Transformer"
    architecture_keys = (*PPO.architecture_keys, "width", "blocks", "heads")
    joint, central = True, False
    label = "MAT"

    def setup_optimizers(self) -> None:
        """Assign `actor_optimizer` alone, which also trains the critic.

        With an optimiser of its own, even a tiny value loss would reshape the shared encoder.
        """
        self.actor_optimizer = self.make_optimizer(self.live_policy, self.critic)

    def update_actor(self, minibatch: Batch, optimizer: Optimizer) -> list[float]:
        """One step on the sum of the encoder's value loss and the decoder's policy loss."""
        for batch in minibatch.split(minibatch.weight > 0):
            value_loss = self.value_loss(batch, self.critic(batch))
            optimizer.accumulate(value_loss)
            self.log("value_loss", value_loss)
        return super().update_actor(minibatch, optimizer)

    def update_critic(self, minibatch: Batch) -> None:
        """Do nothing, as `update_actor` also trains the critic."""

    def make_actor(self, group: int) -> "TokenActor":
        """Return a group's actor: its embeddings, and its head on the decoder."""
        network = self.make_network(group, self.params.width)
        return TokenActor(network, self.groups[group].actions, self.params)

    def make_policy(self, encoder: Any) -> "Transformer":
        """Return the transformer."""
        return Transformer(encoder, self.actors, self.device, self.params)

    def make_critic(self) -> "ValueHead":
        """Return the value head on the transformer's encoder."""
        return ValueHead(self.live_policy, self.params)

    def with_advantages(self, rollout: Batch) -> Batch:
        """As in `PPO`, from the team's reward. `advantage` is the agents' mean, `[N]`."""
        rollout = super().with_advantages(rollout.with_team_reward())
        return rollout.with_fields(advantage=rollout.advantage.mean(1))

    def actor_outputs(self, batch: Batch) -> list[Tensor]:
        """The decoder's outputs, given the actions that were taken: one pass serves all agents."""
        return batch.from_team(self.live_policy.decode_taken_actions(batch.team))


class Transformer(JointPolicy):
    """Tensors are `[N, A, width]`. The actors' networks embed the observations."""

    actors: Any  # a `TokenActor` for each group

    def __init__(self, encoder: Any, actors: Any, device: str, params: MAT.Params) -> None:
        super().__init__(encoder, actors, device)
        width, heads = params.width, params.heads
        self.observation_norm = nn.LayerNorm(width)
        self.encoder_blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, width, 0.0, "gelu", batch_first=True)
            for _ in range(params.blocks)
        )
        self.start_token = nn.Parameter(torch.randn(width))
        self.decoder_blocks = nn.ModuleList(
            DecoderBlock(width, heads) for _ in range(params.blocks)
        )
        # Each block starts near the identity, as in the paper's implementation.
        for weights in *self.encoder_blocks.parameters(), *self.decoder_blocks.parameters():
            if weights.ndim == 2:
                nn.init.orthogonal_(weights, gain=0.01)
        self.to(device)

    def encode(self, batch: Batch, embeddings: list[Tensor] | None = None) -> Tensor:
        embeddings = embeddings or [outputs.values for outputs in batch.forward(self.actors)]
        ignored = ~batch.acts & batch.acts.any(1, keepdim=True)  # attention needs one agent
        x = self.observation_norm(batch.join(embeddings))
        for block in self.encoder_blocks:
            x = block(x, src_key_padding_mask=ignored)
        return x

    def decode_tokens(self, action_tokens: Tensor, encoded: Tensor, acts: Tensor) -> Tensor:
        """For the first M agents, from the action tokens of the first M - 1.

        Both inputs count as zeros for an agent that does not act, so no block can read them.
        """
        agents = action_tokens.shape[1] + 1
        encoded = encoded[:, :agents] * acts[:, :agents, None]
        action_tokens = action_tokens * acts[:, : agents - 1, None]
        x = torch.cat([self.start_token.expand(len(encoded), 1, -1), action_tokens], 1)
        for block in self.decoder_blocks:
            x = block(x, encoded)
        return x

    def decode_taken_actions(self, batch: Batch) -> Tensor:
        taken = zip(self.actors, each_group(batch.action), strict=True)
        tokens = batch.join([actor.token(action) for actor, action in taken])
        return self.decode_tokens(tokens[:, :-1], self.encode(batch), batch.acts)

    def choose_jointly(
        self, batch: Batch, outputs: list[Tensor], rng: np.random.Generator, mode: Mode
    ) -> list[Chosen]:
        encoded = self.encode(batch, outputs)
        tokens = torch.zeros_like(encoded)
        choices: list[Chosen] = []
        groups = zip(self.actors, each_group(batch.agent), each_group(batch.legal), strict=True)
        for actor, agents, masks in groups:
            for index, agent in enumerate(agents.T):
                m = len(choices)
                decoded = self.decode_tokens(tokens[:, :m], encoded, batch.acts)[:, m]
                legal = None if masks is None else masks[:, index]
                choices.append(actor.choose(decoded, legal, agent, rng, mode))
                tokens[:, m] = actor.token(choices[m])
        return choices


class DecoderBlock(nn.Module):
    """Masked attention among the action tokens, and then of each agent's representation to them."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.self_attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.cross_attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(self, x: Tensor, encoded: Tensor) -> Tensor:
        later = x.new_ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        attended, _ = self.self_attention(x, x, x, attn_mask=later, need_weights=False)
        x = self.norms[0](x + attended)
        attended, _ = self.cross_attention(encoded, x, x, attn_mask=later, need_weights=False)
        x = self.norms[1](encoded + attended)
        return self.norms[2](x + self.mlp(x))


class TokenActor(StochasticActor):
    """What depends on a group's spaces: the embeddings, and the head on the decoder."""

    def __init__(self, network: Network, actions: Any, params: MAT.Params) -> None:
        super().__init__(network, actions, params.distribution, params.initial_std)
        width = params.width
        self.action_embedding = nn.Sequential(
            nn.Linear(actions.width + actions.continuous_size, width),
            nn.GELU(),
            nn.LayerNorm(width),
        )
        self.head = _head(width, self.output_size(actions, params.distribution))

    def token(self, action: Action | Chosen) -> Tensor:
        one_hot = self.masker.one_hot(action.discrete)
        return self.action_embedding(torch.cat([one_hot, action.continuous], -1))

    def forward(self, outputs: Tensor, legal: Tree, agent: Tensor) -> ActionDistribution:
        return super().forward(self.head(outputs), legal, agent)


class ValueHead(nn.Module):
    """V(encoded o^m) of each agent."""

    def __init__(self, transformer: Transformer, params: MAT.Params) -> None:
        super().__init__()
        self.encode = transformer.encode  # its weights are stored with the policy
        self.head = _head(params.width, 1)
        self.values = nn.ModuleList(
            Normalizer(np.array([params.normalize_values])) for _ in transformer.actors
        )

    def forward(self, batch: Batch) -> Tensor:
        (encoded,) = batch.from_team(self.encode(batch.team))
        return self.head(encoded)[:, 0]

    def value_normalizer(self, batch: Batch) -> Any:
        return self.values[batch.group]

    def update_normalizer(self, batch: Batch) -> None:
        """It reads the observations as the actors have normalised them."""


def _head(width: int, outputs: int) -> nn.Module:
    last = nn.Linear(width, outputs)
    nn.init.orthogonal_(last.weight, gain=0.01)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width), last)
