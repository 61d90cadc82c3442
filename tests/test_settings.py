import runpy
from pathlib import Path

import pytest
from helpers import make_settings

from reverie import preflight
from reverie.cli import main
from reverie.experiment import presets


def from_file(tmp_path, content, **changes):
    (tmp_path / "settings.yaml").write_bytes(content)
    return preflight.new_settings("dqn", "pong", None, tmp_path / "settings.yaml", changes)


@pytest.mark.parametrize(
    "content",
    [
        b"replay:\n  capacity: 1000000\nlearner:\n  learning_rate: 0.0001\n",
        b"\xef\xbb\xbfreplay:\r\n  capacity: 1_000_000\r\nlearner:\r\n  learning_rate: 1e-4\r\n",
        "replay.capacity: 1e6  # é\nlearner: {learning_rate: 1E-4}\nactors:\n".encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    assert from_file(tmp_path, content) == make_settings(replay={"capacity": 10**6}, learner={"learning_rate": 1e-4})


def test_the_order_is_preset_then_file_then_set(tmp_path):
    settings = from_file(tmp_path, b"preset: apex\nseed: 1\nreplay: {n_step: 7}\n", seed=2)
    assert (settings.learner.batch_size, settings.replay.n_step, settings.seed) == (512, 7, 2)


def test_any_limit_replaces_the_presets_budget():
    assert make_settings().limits.steps == 2_000_000
    assert make_settings(limits={"minutes": 5}).limits.model_dump() == {
        "steps": None,
        "minutes": 5,
        "until_score": None,
    }


@pytest.mark.parametrize("name", presets.presets("dqn"))
def test_a_printed_preset_is_a_settings_file(name, tmp_path, capsys):
    assert main(["presets", name]) == 0
    assert from_file(tmp_path, capsys.readouterr().out.encode()) == make_settings(name)


def test_a_runs_config_gives_its_settings_back(finished_run):
    again = preflight.new_settings("dqn", "pong", None, finished_run.config_path, {})
    assert again == presets.read(finished_run.config_path)
    assert (again.replay.shards, again.limits.steps) == (2, 1000)


def test_the_settings_page_is_current():
    docs = Path(__file__).parent.parent / "docs"
    assert (docs / "settings.md").read_text() == runpy.run_path(str(docs / "make_settings_page.py"))["page"]()
