"""The text of `marl-run --help`."""

import textwrap

from hydra.core.config_loader import ConfigLoader

from runner.cli.arguments import parser
from runner.config.sections import PART_CHOICES

EXAMPLES = {
    "marl-run env=spread team=mappo": "train one team",
    "marl-run env=tag team=mappo team@blue=dqn team.lr=1e-3 blue.gamma=0.9": "two algorithms",
    "marl-run env=tag +schedule@team.lr=linear team.lr.start=1e-3": "a decaying learning rate",
    "marl-run env=gymnasium env.id=CartPole-v1 team=dqn": "Gymnasium",
    "marl-run env=pettingzoo env.id=mpe2.simple_tag_v4 +env.args.max_cycles=50": "PettingZoo",
    "marl-run env=tag team@blue=custom blue.algorithm=my_bots:Coward": "a class of your own",
    "marl-run flow=evaluate team=saved team.load=outputs/RUN": "evaluate a trained policy",
    "marl-run env=tictactoe team=ippo flow=self_play": "self-play, against past policies",
    "marl-run flow=tournament 'flow.players=[outputs/RUN,random]'": "a round robin",
    "marl-run env=pendulum team=dyna team@team.learner=td3": "model-based learning",
    "marl-run resume=outputs/RUN": "resume a run that was stopped",
    "marl-run -m env=spread team=ippo,mappo seed=0,1,2": "a sweep of six runs",
    "marl-run env=tag team=dqn --cfg job": "list every key, with its value",
}

INTRODUCTION = """\
Usage: marl-run [FLAG ...] [KEY=VALUE ...]

Train and test teams of agents in a game. By default, env=tag team=mappo flow=train_test.
Each run gets a new folder in outputs/. To see its curves: tensorboard --logdir outputs"""

OPTIONS = "Options (env is the game, team the algorithm, and flow the kind of run):"

KEYS = """\
Common keys (+KEY=VALUE adds a key that the config does not have):
  team@NAME=OPTION       another algorithm for the team NAME: red, blue, ...
  team.KEY               a parameter of all other teams: lr, gamma, hidden, learn, load, ...
  NAME.KEY               a parameter of one team; without team@NAME, write +NAME.KEY
  env.teams              how agents form teams: auto, one, each, or {NAME:[PATTERN,...],...}
  flow.steps, flow.envs  the budget in environment steps; the number of environment copies
  flow.test_every        steps between tests (evaluations), of flow.test_episodes each
  flow.actors, cluster   the number of Ray actors; the address of a cluster for them
  seed, device, threads  one seed for everything; auto, cpu or cuda; auto or a count
  use_tuned=false        leave out the settings and budgets that are tuned for the game
  kernels=false          run plain torch in place of the compiled kernels
  hydra.run.dir          the run's folder, instead of a new one; hydra.sweep.dir with -m
  resume=FOLDER          continue a run or a sweep from its checkpoints"""

ENDING = """\
Other commands, each with its own --help:
  marl-report            compare runs, in tables and figures
  marl-export            write a policy as an ONNX model
  marl-serve             play a policy over HTTP

Exit status: 0 done, 1 failed, 2 wrong input, 3 target missed, 130 interrupted."""

# What is typed to pick an option of each group.
CHOICES = {
    "env": "env",
    "team": "team",
    "flow": "flow",
    "logger": "logger",
    "experiment": "+experiment",
    **PART_CHOICES,
}


def help_text(loader: ConfigLoader) -> str:
    options = [_group_options(loader, group) for group in CHOICES]
    examples = [f"  # {purpose}\n  {command}" for command, purpose in EXAMPLES.items()]
    sections = [
        INTRODUCTION,
        "\n".join([OPTIONS, *options]),
        KEYS,
        parser().format_help().strip(),
        "\n".join(["Examples:", *examples]),
        ENDING,
    ]
    return "\n\n".join(sections)


def _group_options(loader: ConfigLoader, group: str) -> str:
    key = f"{CHOICES[group]}="
    return textwrap.fill(
        ", ".join(loader.get_group_options(group)),
        width=96,
        initial_indent=f"  {key:<23}",
        subsequent_indent=" " * 25,
    )
