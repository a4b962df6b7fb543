"""What TensorBoard shows of a run besides its curves: settings, the config, a layout and videos."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as layout_metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.util.tensor_util import make_tensor_proto

from runner.config.params import show

OVERLAID_METRICS = {
    "Tests": ["test/return", "test/win_rate"],
    "Training": ["train/return", "train/win_rate", "train/value_loss", "train/policy_entropy"],
}


def preamble(folder: Path, settings: Mapping[str, Any], config: str) -> list[Summary]:
    """The summaries that an event file starts with: the config, the layout and the settings.

    TensorBoard makes its HParams table from all runs' `settings` and their last scalars.
    """
    hparams = {
        key: value if isinstance(value, int | float) else show(value)
        for key, value in settings.items()
    }
    name = f"{folder.name} in {folder.parent.name}"  # runs of one name would be averaged
    text = text_pb("config", textwrap.indent(config, "    "))  # as code, which is not Markdown
    summaries = [text, _layout()]
    if hparams:
        summaries.append(hparams_pb(hparams, trial_id=name))
    return summaries


def video(tag: str, gif: bytes, width: int, height: int) -> Summary:
    image = Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=gif)
    return Summary(value=[Summary.Value(tag=tag, image=image)])


def _layout() -> Summary:
    """The layout of the Custom Scalars tab: a chart for each metric, with a line for each team."""
    layout = layout_pb2.Layout()
    for title, metrics in OVERLAID_METRICS.items():
        category = layout.category.add(title=title)
        for metric in metrics:
            phase, name = metric.split("/")
            chart = category.chart.add(title=name)
            chart.multiline.tag.append(f"^{phase}/[^/]+/{name}$")  # of any team
    value = Summary.Value(
        tag=layout_metadata.CONFIG_SUMMARY_TAG,
        metadata=layout_metadata.create_summary_metadata(),
        tensor=make_tensor_proto(layout.SerializeToString()),
    )
    return Summary(value=[value])
