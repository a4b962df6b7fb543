"""The migration of checkpoints and weights from format 1 to format 2."""

from runner.state.migrations import format_1
from runner.state.migrations.steps import (
    Migration,
    add_parts,
    drop_parts,
    edit_parts,
    rename_kind,
    rename_parts,
)

_OFF_POLICY_TEAMS = "q_learning off_policy_actor_critic nfsp"
_NETWORK = r"((?:(?:policy|average)\.groups\.\d+|critics\.\d+|mixer)\.(?:network|twins\.\d+))"

MIGRATION = Migration(
    checkpoint=[
        format_1.add_kinds,
        rename_parts("update_pacer", since="ready_since", given="updates"),
        rename_parts("running_means", _sums="sums"),
        rename_parts("team_ledger", cut="just_truncated"),
        rename_parts("episode_totals", offered="info_names", totals="info_totals"),
        rename_parts("chosen", picks="discrete", levels="continuous"),
        rename_parts("chosen joint_action", strayed="exploratory"),
        edit_parts("replay_buffer", format_1.name_replay_parts),
        rename_parts("reservoir", filled="rows"),
        rename_parts(f"ppo other_team {_OFF_POLICY_TEAMS}", books="ledgers"),
        rename_parts(_OFF_POLICY_TEAMS, witnesses="other_teams"),
        rename_parts("nfsp", optimizer="average_optimizer"),
        edit_parts(f"ppo cloning {_OFF_POLICY_TEAMS}", format_1.merge_learner),
        rename_parts("ppo", penalty="kl_penalty"),
        rename_parts(_OFF_POLICY_TEAMS, targets="target_networks"),
        # A team that does not learn, or that collects on a Ray actor, had no learner.
        add_parts(f"ppo cloning {_OFF_POLICY_TEAMS}", collector=None),
        add_parts("ppo", buffer=None, kl_penalty=1.0),
        add_parts("ppo off_policy_actor_critic", actor_optimizer=None, critic_optimizer=None),
        add_parts("cloning", optimizer=None, memories=None, pace=None),
        add_parts("q_learning nfsp", optimizer=None),
        add_parts(_OFF_POLICY_TEAMS, replays=[], target_networks=None, updates=0, pace=None),
        rename_parts("policy_team", _memory="memory"),
        drop_parts("hmp_team", *format_1.HMP_SETTINGS.split()),
        add_parts("outcome", waiting=None),
        add_parts("hmp_phase", endings={}, is_concluded=False),
        rename_parts("model", parts="networks"),
        rename_parts("experience", books="ledger", held="held_out"),
        rename_parts("mixture", chances="probabilities"),
        drop_parts("loaded_policy", "spec", "agents", "_seats", "_obs", "_legal"),
        rename_parts("loaded_policy", _team="team", _first="first"),
        drop_parts("parallel_env aec_env", *format_1.EXPORT_SETTINGS.split()),
        add_parts("parallel_env", view=None, agents=[], steps=0),  # before its first reset
        add_parts("aec_env", _skip_agent_selection=None),
        rename_parts(
            "aec_env",
            _cumulative_rewards="cumulative_rewards",
            _skip_agent_selection="skip_agent_selection",
        ),
        rename_parts("host", means="metrics", _streams="global_generators"),
        rename_parts("run rollout_actor", streams="global_generators"),
        rename_parts("platform", tally="episode_totals", _has_cut="has_cut", _view="view"),
        rename_parts("objective", _records="best_scores"),
        add_parts("finished_test", metrics={}),
        rename_parts("train_test distributed self_play psro", judge="objective"),
        # What such a run has met is not known, so its end says nothing of it.
        add_parts("train_test distributed self_play psro", experience={}, initial_hashes={}),
        add_parts("host", masked_agents=set(), partners=None),
        rename_parts("league_games", rivals="opponents", earlier="earlier_updates"),
        rename_parts("psro", mixes="meta_strategies", stoppers="early_stopping"),
        rename_parts("tree_game", paid="returns"),
        edit_parts("particle_game", format_1.split_particle_vectors),
        edit_parts("particle_game skirmish courier", format_1.as_compiled_game),
        rename_kind("particle_game", "compiled_game"),
        rename_kind("skirmish", "compiled_game"),
        rename_kind("courier", "compiled_game"),
    ],
    weights=[
        (rf"{_NETWORK}\.eyes\.", r"\1.cnns."),
        (rf"{_NETWORK}\.gru\.read\.", r"\1.gru.input_gates."),
        (rf"{_NETWORK}\.gru\.recall\.", r"\1.gru.hidden_gates."),
        (r"(policy\.groups\.\d+)\.tuning$", r"\1.log_temperature_scale"),
    ],
)
