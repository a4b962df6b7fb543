"""What a user's callback is given. docs/examples has the one that is run here."""

from pathlib import Path

import pytest

from runner.storage.policies import read_policy
from tests.fakes.harness import BRIEF, ROOT, attempt, eager, resume, run

GAME = f"env=rock_paper_scissors {eager('ippo')}"
PLATEAU = f"callback:{ROOT}/docs/examples/my_callback.py:Plateau"


def weights(path):
    return read_policy(path, str(path)).snapshot.sha256()


@pytest.mark.more
def test_the_example_counts_on_after_a_resume_and_stops_where_an_unbroken_run_does():
    # The training curve has points at 0 and 100, so the tests after the resume need its last one.
    plateau = f"{{{PLATEAU},tag:train/red/length,patience:3}}"
    strike = "{callback:tests.fakes.teams:Strike,steps:120,name:SIGTERM}"
    pace = "flow.envs=4 flow.steps=400 flow.test_every=20 flow.test_episodes=2 flow.log_every=100"
    line = f"{GAME} {pace} flow.callbacks=[{plateau},{strike}]"
    whole = run(line)
    assert whole.curve("test/stale_tests") == {100: 0, 120: 1, 140: 2, 160: 3}
    assert (whole.summary["status"], whole.summary["steps"]) == ("finished", 160)

    Path("armed").touch()
    assert attempt(f"{line} hydra.run.dir=broken").status == 130
    resumed = resume("broken")
    assert (resumed.err, resumed.hashes) == ("", whole.hashes)
    assert resumed.curve("test/stale_tests") == whole.curve("test/stale_tests")
    assert weights(Path("broken/records/100/red")) == weights(whole.folder / "records/100/red")


@pytest.mark.parametrize(
    "flow", [BRIEF, "flow=evaluate flow.test_episodes=2"], ids=["train", "test"]
)
@pytest.mark.make_test("train")
def test_the_last_policies_in_the_folder_are_those_that_were_just_tested(flow):
    result = run(f"{GAME} {flow} flow.callbacks=[{{{PLATEAU}}}]")
    (record,) = result.folder.glob("records/*/red")
    assert weights(record) == result.hashes["red"]
