"""The flows, with a file for each option of `flow=`. A flow decides who plays and who learns.

To write a new one:

1. Write its class, whose constructor takes `setup` and `params`. One that trains subclasses
   `TrainingFlow`: `engine/training.py` has a whole example. One that trains against pools
   subclasses `League`, as `self_play.py` does, and one that only plays matches `MatchFlow`, as
   `tournament.py` does. Any other implements the `Flow` of `engine/experiment.py`, as
   `evaluate.py` does.
2. Annotate `params` with a frozen dataclass that has a field for each `flow.*` key but `loop`. To
   add keys to a flow that trains, subclass the `TrainingParams` of `engine/params.py`.
3. Declare the attributes that change during a run with `@stored` (see `core/stored.py`), so that
   checkpoints hold them. A flow outside this package may skip this if it subclasses `TrainingFlow`:
   the attributes that it adds are then stored under their own names.
4. Add `conf/flow/NAME.yaml`, or `flow/NAME.yaml` in a folder given to `--config-dir`. Then
   `marl-run flow=NAME` runs it:

       defaults: [/base/training@_here_, _self_]
       loop: take_turns.py->TakeTurns
"""
