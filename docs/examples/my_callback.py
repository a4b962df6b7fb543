"""A callback that keeps the policy of each new record, and stops the run when they cease.

marl-run env=spread 'flow.callbacks=[{callback:my_callback:Plateau,patience:3}]'
"""

import math
import shutil

import runner


class Plateau:
    """Stops after `patience` tests in a row in which the curve `tag` has reached no new high."""

    def __init__(self, tag: str = "test/objective", patience: int = 5):
        self.tag = tag
        self.patience = patience
        self.record = -math.inf  # checkpoints hold these attributes, so a resume goes on counting
        self.stale_tests = 0

    def on_test(self, test: runner.FinishedTest):
        value = test.metrics.get(self.tag)
        if value is None:  # a training curve has no point before the first episode or update
            return
        if value > self.record:
            self.record = value
            self.stale_tests = 0
            # Named by the step, so that a test that a resume repeats only writes it again.
            target = test.folder / "records" / str(test.clock.steps)
            target.mkdir(parents=True, exist_ok=True)
            for policy in test.folder.glob("policies/*/last"):
                shutil.copy(policy, target / policy.parent.name)
        else:
            self.stale_tests += 1
        test.log("stale_tests", self.stale_tests)
        if self.stale_tests >= self.patience:
            test.stop()
