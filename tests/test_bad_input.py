"""Each mistake gets one line that names it and exit status 2, before Ray starts, with nothing written."""

import shutil

import pytest
import torch
from helpers import contents

from reverie.cli import main
from reverie.cluster import runtime

TRAIN = ["train", "dqn", "pong"]
WORLD = ["train", "world-model", "car-racing"]


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtime, "connect", lambda _: pytest.fail("Ray was started"))

    def check(words, cause):
        before, paths = contents(tmp_path), set(tmp_path.rglob("*"))
        assert main(list(map(str, words))) == 2
        out, err = capsys.readouterr()
        assert (out, len(err.splitlines())) == ("", 1)
        assert cause in err
        assert (contents(tmp_path), set(tmp_path.rglob("*"))) == (before, paths)

    return check


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["trian"], "did you mean 'train'"),
        (["train", "dqn"], "GAME"),
        (["train", "dq", "pong"], "did you mean 'dqn'"),
        (["train", "dqn", "brekout"], "did you mean 'breakout'"),
        (["train", "dqn", "ALE/Pong-v6"], "did you mean 'ALE/Pong-v5'"),
        ([*TRAIN, "--preset", "nature"], "did you mean 'nature2015'"),
        ([*TRAIN, "--set", "replay.capcity=5"], "did you mean 'replay.capacity'"),
        ([*TRAIN, "--set", "batch_size=5"], "did you mean 'learner.batch_size'"),
        ([*TRAIN, "--set", "replay.capacity"], "key=value"),
        ([*TRAIN, "--set", "replay=5"], "group of settings"),
        ([*TRAIN, "--set", "replay.discount=1.5"], "replay.discount cannot be '1.5'"),
        ([*TRAIN, "--set", "learner.learning_rate=nan"], "learner.learning_rate"),
        ([*TRAIN, "--set", "actors.count=0"], "actors.count cannot be '0'"),
        ([*TRAIN, "--set", "actors.count=17"], "actors.emulators is 16"),
        ([*TRAIN, "--set", "replay.capacity=1000"], "replay.warmup"),
        ([*TRAIN, "--set", "replay.capacity=1e12"], "GB of memory"),
        ([*TRAIN, "--set", "learner.device=tpu"], "learner.device"),
        ([*TRAIN, "--steps", "-5"], "steps cannot be '-5'"),
        ([*TRAIN, "--steps", "1.5"], "steps cannot be 1.5"),
        ([*TRAIN, "--minutes", "soon"], "minutes cannot be 'soon'"),
        ([*TRAIN, "--until-score", "18", "--set", "validation.games=3"], "10 or more"),
        ([*TRAIN, "--config", "absent.yaml"], "cannot read absent.yaml"),
        ([*TRAIN, "--address", "nonsense"], "host:port"),
        ([*TRAIN, "--from", "other"], "for world-model runs"),
        (["train", "world-model", "pong"], "did you mean 'car-racing'"),
        ([*WORLD, "--preset", "nature2015"], "unknown world-model preset"),
        ([*WORLD, "--set", "evolution.worker=2"], "did you mean 'evolution.workers'"),
        ([*WORLD, "--set", "picture.side=64"], "make a side of"),
        ([*WORLD, "--set", "evolution.least_tracks=99"], "more than evolution.most_tracks"),
        ([*WORLD, "--set", "vision.share=0.9"], "must leave the last round"),
        ([*WORLD, "--reuse", "vision"], "needs --from"),
        ([*WORLD, "--from", "absent"], "does not exist"),
        (["train", "dqn", "Pendulum-v1"], "dqn supports up to 256 Discrete actions"),
        (["train", "world-model", "CartPole-v1"], "world-model supports uint8 pixels"),
        (["train", "dqn", "absent:Game-v0"], "cannot find the module of absent:Game-v0"),
        (["train", "dqn", "Cartpole-v1"], "did you mean 'CartPole-v1'"),
        ([*TRAIN, "--set", "network.own=json:Absent"], "json has no class or function 'Absent'"),
        ([*TRAIN, "--set", "learner.loss=torch.nn.functional:mse_loss"], "one loss for each transition"),
        ([*TRAIN, "--deterministic", "--minutes", "1"], "takes --steps"),
        ([*WORLD, "--set", "evolution.fitness=dream"], "memory.world"),
        ([*WORLD, "--set", "dream.curiosity=1"], "needs dream fitness"),
        (["sweep", "dqn", "pong", "brekout"], "did you mean 'breakout'"),
        (["sweep", "dqn", "pong", "--vary", "replay.n_step=3"], "takes a list"),
        (["sweep", "dqn", "pong", "--vary", "replay.n_step=[3, 0]"], "replay.n_step cannot be '0'"),
        (["sweep", "dqn", "pong", "Pong"], "two trials are both"),
        (["report", "absent"], "does not exist"),
        (["export", "absent", "--format=onx", "--out=a.onnx"], "did you mean 'onnx'"),
        (["status", "absent"], "does not exist"),
        (["resume", "."], "no run.json"),
        (["presets", "apx"], "did you mean 'apex'"),
    ],
)
def test_a_bad_call(refused, words, cause):
    refused(words, cause)


def test_an_absent_device(refused, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    refused([*TRAIN, "--set", "learner.device=cuda"], "no CUDA device")


ALIASES = b"a0: &a0 [x, x]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (i + 1, i + 1, i, i) for i in range(40))
FILES = {
    "line 2: the key 'seed' is repeated": b"seed: 1\nseed: 2\n",
    "'replay.n_step' is repeated": b"replay.n_step: 1\nreplay: {n_step: 2}\n",
    "bad.yaml, line 2": b"replay:\n\tn_step: 1\n",
    "'key: value' lines": b"- seed\n",
    "constructor": b"seed: !!python/name:os.getpid\n",
    "invalid start byte": b"seed: \xff\n",
    "nested more than 10": b"seed: " + b"[" * 5_000,
    "larger than 65,536 bytes": b"#" * 100_000,
    "more than 10,000 values": ALIASES,
}


@pytest.mark.parametrize("cause", FILES)
def test_a_bad_file(refused, tmp_path, cause):
    (tmp_path / "bad.yaml").write_bytes(FILES[cause])
    refused([*TRAIN, "--config", "bad.yaml"], cause)


def test_a_folder_that_is_taken(refused, finished_run):
    refused([*TRAIN, "--run", finished_run.path], "is taken")
    refused([*TRAIN, "--run", finished_run.config_path], "is taken")
    with finished_run.hold():
        refused(["resume", finished_run.path], "another process is training")


@pytest.mark.parametrize(
    "name",
    [
        "run.json",
        "status.json",
        "checkpoints/latest.safetensors",
        "checkpoints/best.safetensors",
        "replay/shard-1/*0.*",
    ],
)
@pytest.mark.parametrize("harm", ["cut", "delete"])
def test_a_damaged_folder(refused, finished_run, name, harm):
    (path,) = finished_run.path.glob(name)
    if harm == "cut":  # with no earlier checkpoint to go back to
        path.write_bytes(path.read_bytes()[:20])
        path.with_suffix(".previous").unlink(missing_ok=True)
    else:
        path.unlink()
    refused(["resume", finished_run.path, "--steps", 2000], "shard-1" if "replay" in name else path.name)


def test_a_changed_weight(refused, finished_run):
    content = bytearray(finished_run.best_path.read_bytes())
    content[-100] ^= 1
    finished_run.best_path.write_bytes(content)
    refused(["eval", finished_run.path], "checksum")


def test_settings_that_cannot_change_on_resume(refused, finished_run):
    refused(["resume", finished_run.path, "--set", "replay.shards=1"], "cannot change on resume")
    finished_run.config_path.write_text(finished_run.config_path.read_text().replace("dense: 32", "dense: 64"))
    refused(["resume", finished_run.path], "network has been changed")


def test_a_folder_from_a_later_version(refused, finished_run):
    shutil.rmtree(finished_run.tensorboard_path)
    (finished_run.path / "run.json").write_text('{"format": 99}')
    refused(["status", finished_run.path], "format 99")


@pytest.mark.parametrize(("option", "value"), [("episodes", 0), ("epsilon", 2), ("sticky", "x"), ("seed", -1)])
def test_a_bad_evaluation(refused, finished_run, option, value):
    refused(["eval", finished_run.path, f"--{option}", value], f"{option} cannot be")


def test_a_run_that_cannot_be_reused(refused, world_run, finished_run):
    refused([*WORLD, "--from", finished_run.path], "not a world-model run")
    refused([*WORLD, "--config", finished_run.config_path], "has settings for dqn")
    refused([*WORLD, "--from", world_run.path, "--set", "memory.units=8"], "its memory.units is")
    refused([*WORLD, "--from", world_run.path, "--preset", "paper", "--reuse", "rollouts"], "action_repeat is")
    refused(["eval", world_run.path, "--epsilon", "0.1"], "for DQN runs")
    world_run.rollouts_path("round-1-00001").unlink()
    refused(["resume", world_run.path, "--minutes", "9"], "round-1-00001.safetensors are missing")
