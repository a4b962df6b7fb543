"""Adapters between batched games and PettingZoo, Gymnasium, RLlib, OpenSpiel, VMAS and JaxMARL.

To adapt another library, write a `SingleEnv` (see `batched_envs.py`) for one copy of its games, and
a subclass of `WrappedEnvs` that opens them, as `gymnasium.py` does. Name that class under `game` in
`conf/env/LIBRARY.yaml`. A library that is batched already needs a `Game`, as in `vmas.py`.

| Files | Job |
|---|---|
| `gymnasium`, `pettingzoo`, `rllib`, `openspiel`, `vmas`, `jaxmarl/` | one library each |
| `old_gym`, `turn_rewards`, `rllib_declarations` | the irregular parts of their APIs |
| `loading`, `layers`, `reward_watch`, `rendering` | opening a game, with its wrappers |
| `batched_envs`, `wrapped_envs`, `workers` | single copies as one batched game |
| `step_result`, `copy_wrapper` | what a single copy reports |
| `agent_column`, `padding` | observations and actions, between a game's values and arrays |
| `masks`, `mask_method`, `state`, `state_guard` | finding action masks and the global state |
| `as_pettingzoo` | the other direction: a batched game behind PettingZoo's APIs |
"""
