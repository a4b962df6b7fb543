from pathlib import Path

import pytest

import runner


def test_a_team_that_was_not_recorded_is_refused_even_if_the_run_has_only_one():
    Path("run/recording/red").mkdir(parents=True)
    with pytest.raises(runner.InputError, match="path=run has no team blue, but only red"):
        runner.load_recording("run", "blue")
