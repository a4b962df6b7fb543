import json

import pytest
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from tests.fakes.harness import BRIEF, custom, eager, gym, refusal, resume, run

VIDEO = "flow=evaluate team=random flow.video=true flow.test_episodes=1"


def board(result):
    return EventAccumulator(str(result.folder), {"tensors": 0}).Reload()


@pytest.mark.parametrize(
    "game",
    [
        "spread",
        "skirmish env.ticks=9",
        "courier env.max_steps=9",
        "cartpole",
        "tictactoe flow.workers=1",
        "kuhn",
        "tag env.signal=red",
    ],
    ids=lambda game: game.split()[0],
)
@pytest.mark.make_test("spread", "cartpole")
def test_a_video_is_recorded_without_a_screen(game, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    result = run(f"env={game} {VIDEO}")
    (path,) = result.folder.glob("videos/*.gif")
    with Image.open(path) as gif:
        assert len({frame.convert("RGB").tobytes() for frame in ImageSequence.Iterator(gif)}) > 2
    (shown,) = board(result).Tensors("test/video")
    assert path.read_bytes() in shown.tensor_proto.string_val


def test_a_game_that_asks_for_its_mode_as_under_gym_gives_a_video():
    (path,) = run(f"{gym('Drawn')} {VIDEO}").folder.glob("videos/*.gif")
    with Image.open(path) as gif:
        assert gif.convert("RGB").getpixel((0, 0)) == (7, 7, 7)


def test_training_records_a_video_of_each_test_and_learns_the_same():
    line = f"env=tag {eager('ippo')} {BRIEF} flow.test_every=100"
    with_video = run(f"{line} flow.video=true")
    assert sorted(int(path.stem) for path in with_video.folder.glob("videos/*")) == [0, 100, 200]
    assert with_video.summary["teams"] == run(line).summary["teams"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("env=climbing", "the game gives no picture"),
        (f"env=tag {custom('Student')}", "needs frozen teams"),
        ("flow.test_episodes=0", "of no use without tests"),
    ],
)
def test_a_video_that_cannot_be_recorded_is_refused(line, words):
    assert words in refusal(f"{line} flow.video=true")


@pytest.mark.whole_endings
def test_a_run_ends_with_a_plot_and_a_longer_test_of_its_best_policy():
    line = f"env=matrix {custom('Playlist')} +team.actions=[0,1,0] {BRIEF} flow.test_every=4"
    result = resume(run(f"{line} flow.steps=8").folder, "flow.steps=12")
    best = result.summary["best_test"]["red"]
    assert (best["episodes"], best["return"], result.test()["return"]) == (40, 2, 1)
    lines = (result.folder / "test_episodes.jsonl").read_text().splitlines()
    assert [json.loads(entry)["policy"] for entry in lines] == ["last"] * 4 + ["best"]
    assert (result.folder / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_tensorboard_has_the_settings_the_final_metrics_the_config_and_a_layout():
    events = board(run(f"env=climbing team=constant team.action=1 {BRIEF} seed=3"))
    (session,) = events.PluginTagToContent("hparams").values()
    settings = parse_session_start_info_plugin_data(session).hparams
    assert (settings["team"].string_value, settings["seed"].number_value) == ("constant", 3)
    assert settings["team.action"].number_value == 1
    assert events.Tensors("final/objective")[0].tensor_proto.float_val == [7]
    assert b"    seed: 3\n" in events.Tensors("config")[0].tensor_proto.string_val[0]
    (layout,) = events.Tensors("custom_scalars__config__")
    tests, training = Layout.FromString(layout.tensor_proto.string_val[0]).category
    assert (tests.title, training.title) == ("Tests", "Training")
    assert tests.chart[0].multiline.tag == ["^test/[^/]+/return$"]
