from pathlib import Path

from tests.fakes.harness import BRIEF, eager, resume, run

SOURCE = """
from runner.core.seeds import stream
from runner.engine.params import TrainingParams
from runner.engine.platform import Platform
from runner.engine.training import TrainingFlow


class InTurn(TrainingFlow):
    \"\"\"Red learns in the first half of the run, and blue in the second.\"\"\"

    def __init__(self, setup, params: TrainingParams):
        super().__init__(setup, params, setup.start_teams(params.envs, None), "return")
        self.rng = stream(setup.seed, "train", "game")
        game = setup.open_game(params.envs, self.rng)
        self.platform = Platform(game, params.envs, setup.options, self.hosts)
        self.platforms = [self.platform]

    def _advance(self, run):
        self._tick(self.platform, run.clock, run, self.hosts)
        self.hosts["red" if run.clock.budget <= 0.5 else "blue"].learn(run.clock)
"""


def test_a_new_flow_is_one_source_file_and_one_yaml_file():
    Path("in_turn.py").write_text(SOURCE)
    Path("my/flow").mkdir(parents=True)
    option = "defaults: [/base/training@_here_, _self_]\nloop: in_turn.py->InTurn"
    Path("my/flow/in_turn.yaml").write_text(option)
    result = run(f"--config-dir my flow=in_turn env=tag {eager('ippo')} {BRIEF}")
    red, blue = (result.curve(f"train/{team}/updates") for team in ("red", "blue"))
    assert (red[100], red[200], blue[100], blue[200]) == (3, 3, 0, 4)
    assert resume(result.folder, "flow.steps=220").summary["steps"] == 220
