"""What a user does with a run folder. Each test has its own copy, so the folder has also been moved."""

import json
import statistics
import subprocess
import sys

import numpy as np
import pytest
from helpers import metrics, reverie_command
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import reverie
from reverie.cli import main
from reverie.experiment import checkpoints


def test_status(finished_run):
    status = json.loads(reverie_command("status", finished_run.path, "--json").stdout)
    assert status["state"] == "finished"
    assert 1000 <= status["steps"] == status["replay"]["size"] < 1064
    assert status["updates"] == (status["steps"] - 200) * 2 // 16
    assert status["real_episodes"] == len(metrics(finished_run, "game")) + 4 + 2  # ended, unfinished, validation
    assert status["best_score"] == metrics(finished_run, "validation")[-1]["mean"]
    assert 50 < status["replay"]["bytes"] / status["replay"]["size"] < 1000


def test_output_that_is_not_a_terminal_is_plain_lines(finished_output):
    assert "\x1b" not in finished_output
    assert "Ray dashboard: http://127.0.0.1:" in finished_output
    assert "steps (" in finished_output


def test_mean_max_q_is_logged_from_the_start_in_both_logs(finished_run):
    lines = metrics(finished_run, "train")
    events = EventAccumulator(str(finished_run.tensorboard_path)).Reload().Scalars("train/mean_max_q")
    assert lines[0]["steps"] == 0
    assert [event.value for event in events] == pytest.approx([line["mean_max_q"] for line in lines])
    assert lines[-1]["mean_max_q"] != lines[0]["mean_max_q"]
    assert lines[-1]["samples_per_insert"] == pytest.approx(2, abs=0.02)


def test_eval_repeats_for_a_seed_and_names_its_protocol(finished_run, capsys):
    assert main(["eval", str(finished_run.path), "--episodes=6", "--epsilon=1", "--sticky=0.25", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["scores"] == reverie.evaluate(finished_run, episodes=6, epsilon=1, sticky=0.25).scores
    assert (result["mean"], result["std"]) == (statistics.fmean(result["scores"]), statistics.stdev(result["scores"]))
    assert result["protocol"].startswith("epsilon 1, sticky actions 0.25")


def test_a_loaded_agent_plays_greedily_with_the_best_weights(finished_run):
    agent = reverie.load(finished_run, epsilon=0)
    best = checkpoints.load(finished_run.best_path)["weights"]
    np.testing.assert_array_equal(agent.network.head.weight, best["head.weight"])
    env = agent.make_env()
    observation, _ = env.reset(seed=0)
    agent.reset()
    for _ in range(20):
        assert agent.act(observation) == agent.q_values(observation).argmax()
        observation, *_ = env.step(agent.act(observation))
    with pytest.raises(ValueError, match="uint8 stack"):
        agent.act(observation / 255)


@pytest.mark.parametrize(
    ("call", "unwanted"),
    [("main(['status', run])", {"numba", "pydantic", "ray", "torch"}), ("reverie.load(run)", {"ray"})],
)
def test_quick_calls_leave_slow_libraries_alone(finished_run, call, unwanted):
    code = f"import sys, reverie; from reverie.cli import main; run = sys.argv[1]; {call}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, finished_run], text=True).split()
    assert not unwanted & set(loaded)


def test_resuming_a_finished_run_says_how_to_go_on(finished_run, capsys):
    assert main(["resume", str(finished_run.path)]) == 0
    assert "Nothing to do: reached 1,000 steps" in capsys.readouterr().out


def test_the_history_is_thinned_evenly(tmp_path):
    for steps in range(200):
        checkpoints.add_to_history(tmp_path, steps, {"steps": steps})
    kept = sorted(checkpoints.load(path)["steps"] for path in tmp_path.iterdir())
    assert (len(kept), kept[0], kept[-1]) == (16, 0, 199)
    assert np.diff(kept).max() <= 32
