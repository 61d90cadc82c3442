import os
import signal

import pytest
from helpers import TINY, contents, reverie_command, start, wait_for_updates, wait_until

import reverie
from reverie.experiment import presets


@pytest.mark.long
def test_a_sweep_of_two_games_by_two_seeds_is_killed_and_finishes_on_resume(tmp_path):
    changes = [f"--set={key}={value}" for key, value in TINY.items()]
    words = ["sweep", "dqn", "pong", "CartPole-v1", "--seeds", 3, 4, "--steps=1500", *changes, "--run", tmp_path]
    runs = [reverie.Run(tmp_path / f"{game}-seed={seed}") for seed in (3, 4) for game in ("pong", "cartpole-v1")]
    driver = start(*words)
    wait_for_updates(driver, runs[1].path, 1)
    os.killpg(driver.pid, signal.SIGKILL)
    driver.communicate()
    wait_until(lambda: runs[1].status().state != "running")
    finished = contents(runs[0].path)

    done = reverie_command("resume", tmp_path)
    assert done.returncode == 0, done.stderr
    assert [(run.status().state, presets.read(run.config_path).seed) for run in runs] == [
        ("finished", seed) for seed in (3, 3, 4, 4)
    ]
    assert contents(runs[0].path) == finished
    assert [line.split()[0] for line in done.stdout.splitlines() if "2 of 2" in line] == ["pong", "CartPole-v1"]
    assert "Side by side" in (tmp_path / "report.html").read_text()
    assert "is taken" in reverie_command(*words, "--seeds", 5).stderr
