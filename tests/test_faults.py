"""Real runs whose roles, Redis, driver, disk and files are harmed."""

import os
import signal
import subprocess
import time

import pytest
from faults import assert_each_step_is_there_once, journalled, restarted, roles, wait_for_recovery
from helpers import (
    LARGE_REPLAY,
    REVERIE,
    TINY,
    contents,
    make_settings,
    metrics,
    reverie_command,
    start,
    tiny_command,
    tiny_world_command,
    wait_for_updates,
    wait_until,
)

import reverie
from reverie.cluster.job import Job
from reverie.cluster.roles import LearnerRole
from reverie.experiment import checkpoints
from reverie.experiment.errors import RoleLostError
from reverie.experiment.run_folder import Status

TWO_OF_EACH = "--set=replay.shards=2", "--set=actors.count=2", "--set=actors.emulators=8", LARGE_REPLAY


def test_each_role_is_killed_or_frozen_and_the_run_goes_on(tmp_path):
    run = reverie.Run(tmp_path)
    driver = start(*tiny_command(tmp_path, *TWO_OF_EACH, "--set=hung_seconds=6", "--set=checkpoint_seconds=2"))
    wait_for_updates(driver, tmp_path, 1)
    harms = [("Actor", "kill"), ("Shard", "kill"), ("Learner", "kill"), ("Shard", "suspend"), ("Actor", "suspend")]
    for count, (role, harm) in enumerate(harms, 1):
        others = roles(driver, "ActorRole" if role == "Learner" else "LearnerRole")
        victim = roles(driver, f"{role}Role")[0]
        getattr(victim, harm)()
        wait_for_recovery(driver, run, count)
        wait_until(lambda: not victim.is_running(), 30)  # noqa: B023 (called at once)
        assert all(process.is_running() for process in others)

    driver.terminate()
    assert driver.wait(60) == 130
    assert restarted(run) == [role.lower() for role, _ in harms]
    assert_each_step_is_there_once(run)
    saved = checkpoints.load(run.latest_path)["learner"]
    assert saved["optimizer"]["step.head.bias"] == saved["updates"] == run.status().updates


def test_an_actor_that_never_asks_for_a_turn_is_overdue():
    learner = LearnerRole("learner")
    learner.start(make_settings(**TINY), 1, None)
    learner.connect([], 0, actors=2)
    assert max(learner.report().turn_seconds.values()) < 0  # the actors may take long to start
    learner.stop()
    learner.run()
    assert learner.next_turn(0, 64, None, 0) is None
    [(actor, seconds)] = learner.report().turn_seconds.items()
    assert (actor, seconds > 0) == (1, True)


@pytest.mark.long
def test_with_redis_a_shard_the_server_and_the_driver_are_killed(redis_server, tmp_path):
    run = reverie.Run(tmp_path)
    driver = start(*tiny_command(tmp_path, *TWO_OF_EACH, f"--set=replay.redis_urls=[{redis_server.url}]"))
    wait_for_updates(driver, tmp_path, 1)
    assert len(redis_server.client.keys("reverie:*:chunks")) == 2
    roles(driver, "ShardRole")[0].kill()
    wait_for_recovery(driver, run, 1)
    redis_server.kill()
    time.sleep(2)
    redis_server.start()
    wait_for_recovery(driver, run, 1)
    os.killpg(driver.pid, signal.SIGKILL)
    output, steps = "".join(driver.communicate()), run.status().steps
    assert journalled(run) == [[], []]

    done = reverie_command("resume", tmp_path, "--steps", steps + 1_500)
    assert done.returncode == 0, done.stderr
    assert restarted(run) == ["shard"]
    assert_each_step_is_there_once(run)
    assert redis_server.client.keys() == []
    assert not run.redis_path.exists()
    everything = b"".join(contents(tmp_path).values()) + (output + done.stdout).encode()
    assert redis_server.password.encode() not in everything


@pytest.mark.long
def test_a_checkpoint_and_a_journal_that_are_cut_short(finished_run, shared_ray):
    (journal,), whole = finished_run.journal_path(1).glob("*.journal"), journalled(finished_run)
    os.truncate(journal, journal.stat().st_size // 2)
    os.truncate(finished_run.latest_path, 1_000)
    kept = journalled(finished_run)
    done = reverie_command("resume", finished_run.path, "--steps=1500", "--address", shared_ray)
    assert done.returncode == 0, done.stderr
    assert "Going back one checkpoint" in done.stdout
    assert kept[0] == whole[0] and 0 < len(kept[1]) < len(whole[1])
    assert [new[: len(old)] for old, new in zip(kept, journalled(finished_run), strict=True)] == kept
    assert sum(records[-1].steps for records in journalled(finished_run)) == finished_run.status().steps >= 1_500


# Fills the run's disk once it trains, lets the run end, frees the disk and resumes.
FULL_DISK = """
mount -t tmpfs -o size=64m none "$DISK" || exit
"$@" 2>"$KEPT/errors" &
until grep -qs '"updates": [1-9]' "$DISK/run/status.json"; do sleep 0.1; kill -0 $! || exit; done
cat /dev/zero >"$DISK/filler" 2>/dev/null
wait $!
echo $? >"$KEPT/exit"
cp -r "$DISK/run" "$KEPT/run"
"""


@pytest.mark.skipif(subprocess.run("unshare -rm true", shell=True).returncode, reason="needs mount namespaces")
@pytest.mark.long
def test_a_full_disk_ends_the_run_with_its_cause_and_it_resumes(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    command = ["unshare", "-rm", "sh", "-c", FULL_DISK, "sh", *REVERIE, *tiny_command(disk / "run", LARGE_REPLAY)]
    subprocess.run(command, env=os.environ | {"DISK": disk, "KEPT": tmp_path}, check=True, timeout=200)
    errors, run = (tmp_path / "errors").read_text(), reverie.Run(tmp_path / "run")
    assert ((tmp_path / "exit").read_text(), len(errors.splitlines())) == ("1\n", 1), errors
    assert "No space left" in errors
    reverie.resume(run, steps=journalled(run)[0][-1].steps + 300, quiet=True)
    assert_each_step_is_there_once(run)


@pytest.mark.long
def test_a_world_models_learner_and_a_worker_are_killed(tmp_path):
    run = reverie.Run(tmp_path)
    driver = start(*tiny_world_command(tmp_path, "--set=rounds=1", "--set=vision.updates=300", "--steps=1e9"))
    wait_until(lambda: (tmp_path / "run.json").exists() and "vision" in (run.status().stage or ""))
    roles(driver, "LearnerRole")[0].kill()
    wait_until(lambda: run.status().generations)
    roles(driver, "WorkerRole")[0].kill()
    wait_for_recovery(driver, run, 2)
    driver.terminate()
    assert driver.wait(60) == 130
    assert restarted(run) == ["learner", "worker"]
    assert checkpoints.load(run.latest_path)["learner"]["vision"]["optimizer"]["step.dense.bias"] == 300
    assert metrics(run, "vision")[-1]["updates"] == 300


@pytest.mark.long
def test_a_dead_evaluator_and_a_frozen_learner(tmp_path):
    run = reverie.Run(tmp_path)
    driver = start(*tiny_command(tmp_path, LARGE_REPLAY, "--set=hung_seconds=6", "--set=validation.period_steps=2000"))
    wait_for_updates(driver, tmp_path, 1)
    roles(driver, "EvaluatorRole")[0].kill()
    wait_for_recovery(driver, run, 1)
    roles(driver, "LearnerRole")[0].suspend()
    wait_for_recovery(driver, run, 2)
    wait_until(lambda: run.status().best_score is not None)
    driver.terminate()
    assert driver.wait(60) == 130
    assert restarted(run) == ["evaluator", "learner"]
    assert_each_step_is_there_once(run)


def test_five_deaths_of_a_role_without_progress_end_the_run(finished_run):
    class Progress:
        say = print

    job = Job(finished_run, reverie.experiment.presets.read(finished_run.config_path), Status("", ""), Progress, 0)
    job._log = lambda *_, **__: None
    # Going back to a checkpoint and catching up again is not progress.
    for role, steps in [("learner", 10)] * 4 + [("learner", 11), ("shard-0", 5), *[("learner", n) for n in (5, 9, 11)]]:
        job._progress_mark = lambda steps=steps: (steps,)
        job._record_loss(RoleLostError(role, "died"))
    with pytest.raises(reverie.RunFailedError, match="5 times with no progress between them, the learner died"):
        job._record_loss(RoleLostError("learner", "died"))
