"""The `marl-export` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from runner.cli.commands import Parser, add_policy_flags, exit_status, find_named_policy
from runner.config.imports import refuse_missing_extra
from runner.core.errors import InputError, WriteError, warn
from runner.core.files import atomic_write

SUFFIX = ".onnx"
DESCRIPTION = """\
Write a stored policy as an ONNX model, from raw observations to greedy actions.
It needs the extra `onnx`."""
EXAMPLE = """\
example:
  marl-export outputs/RUN --team red --pick best --out red.onnx"""


def parser() -> argparse.ArgumentParser:
    flags = Parser("marl-export", "%(prog)s RUN [FLAG ...]", DESCRIPTION, EXAMPLE)
    add_policy_flags(flags)
    add = flags.add_argument
    add("--out", metavar="FILE", default="policy.onnx", help="the model; default: policy.onnx")
    add(
        "--agent",
        metavar="ID",
        help="if the team's agents differ in their spaces: export those that are like this one",
    )
    add(
        "--legal",
        action=argparse.BooleanOptionalAction,
        help="whether the model takes action masks; default: if training had any",
    )
    return flags


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    return exit_status(lambda: _export(parser().parse_args(argv)))


def _export(arguments: argparse.Namespace) -> None:
    out = Path(arguments.out).expanduser()
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as {out / 'policy.onnx'}.")
    if out.exists() and out.suffix != SUFFIX:
        raise InputError(
            f"--out {out} exists, and would be lost. Name a file that ends in {SUFFIX}."
        )
    try:  # imported late, to keep --help quick
        from runner.exporting.onnx_policy import export
        from runner.parallel import torch_setup
    except ImportError as error:
        refuse_missing_extra(error, "marl-export")
        raise

    torch_setup.set_up(torch_setup.ProcessSettings())  # one thread is the quickest for so few rows
    stored = find_named_policy(arguments)
    serialized, model, checked, warnings = export(stored, arguments.agent, arguments.legal)
    _write(out, serialized)

    for warning in warnings:
        warn(warning)
    print(f"Wrote {out}, for {_listed(model.agents)}.")
    for title, ports in ("Inputs", model.inputs), ("Outputs", model.outputs):
        described = [
            f"{port.name} {port.dtype}[{', '.join(map(str, port.shape))}]" for port in ports
        ]
        print(f"{title}: {_listed(described)}")
    print(f"In onnxruntime, it matches the policy on {checked} random observations.")
    if stored.snapshot.test_mode == "sample":
        print("Its `action` is the greedy one, whereas this policy was tested by sampling.")


def _write(out: Path, content: bytes) -> None:
    try:
        with atomic_write(out) as file:
            file.write(content)
    except WriteError:
        raise
    except OSError as error:
        raise InputError(
            f"--out {out} cannot be written: {error.strerror}. Name another."
        ) from None


def _listed(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
