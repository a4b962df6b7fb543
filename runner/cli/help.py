"""The text of `marl-run --help`."""

import textwrap

from hydra.core.config_loader import ConfigLoader

from runner.cli.arguments import parser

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

KEYS = """\
Common keys:
  seed, device, threads     one seed for everything; auto, cpu or cuda; auto or a count
  team@NAME=OPTION          another algorithm for the team NAME (red, blue, ...)
  team.KEY, NAME.KEY        a parameter: lr, gamma, hidden, learn, explore, load, ...
  flow.steps, flow.envs     the budget in environment steps, and the number of environment copies
  kernels=false             run plain torch in place of the compiled kernels
  use_tuned=false           leave out the settings and budgets that are tuned for the game
  flow.test_every           steps between tests (evaluations), of flow.test_episodes each
  env.teams                 auto, one, each, or {name:[agent patterns],...}
  flow.actors, cluster      Ray actors, and the address of a cluster for them
  hydra.run.dir             the run's folder, instead of a new one; hydra.sweep.dir with -m"""


def help_text(loader: ConfigLoader) -> str:
    groups = ("env", "team", "flow", "schedule", "dynamics", "solver", "logger", "experiment")
    options = [_group_options(loader, group) for group in groups]
    examples = [f"  # {purpose}\n  {command}" for command, purpose in EXAMPLES.items()]
    sections = [
        "Usage: marl-run [FLAG ...] [KEY=VALUE ...]",
        "Train and test teams of agents against each other in a game.",
        "\n".join(["Options:", *options]),
        KEYS,
        parser().format_help().strip(),
        "\n".join(["Examples:", *examples]),
        "To compare runs, see marl-report --help.",
        "To write a policy as an ONNX model, see marl-export --help.",
        "Exit status: 0 done, 1 failed, 2 wrong input, 3 target missed, 130 interrupted.",
    ]
    return "\n\n".join(sections)


def _group_options(loader: ConfigLoader, group: str) -> str:
    key = f"+{group}=" if group == "experiment" else f"{group}="
    return textwrap.fill(
        ", ".join(loader.get_group_options(group)),
        width=96,
        initial_indent=f"  {key:<13}",
        subsequent_indent=" " * 15,
    )
