# A learner trains against snapshots of itself, or of the learners in the other seats.
defaults: [/base/league@_here_, _self_]
loop: runner.flows.self_play->SelfPlay
symmetric: auto         # whether one learner serves all seats; auto: if the teams are alike
opponents: uniform      # latest, uniform over the past, or hardest: more often those it loses to
latest_share: 0.0       # of the episodes, that meet the latest snapshot in any case
snapshot_every: auto    # between snapshots; auto: a fiftieth of the budget
rivals: 3               # earlier snapshots that the latest plays at a test, for its Elo rating
