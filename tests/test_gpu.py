"""What runs on a CUDA GPU, beside the same work on the CPU. These need no Ray, and are skipped without a GPU."""

import numpy as np
import pytest
import torch
from helpers import make_settings, world_settings

from reverie.environments.batches import random_states
from reverie.evolution.dreams import Dreams
from reverie.experiment.rollouts import pack_picture
from reverie.experiment.scores import Aim
from reverie.learner.learner import Learner
from reverie.learner.paths import example_batch
from reverie.learner.world import WorldLearner
from reverie.models.cuda_graphs import MOST_GRAPHS, PLAIN_CALLS, Replayed
from reverie.models.drivers import WorldModel
from reverie.models.pixels import shrink

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CALLS = PLAIN_CALLS + 4


@pytest.fixture(autouse=True)
def _true_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    yield
    torch.use_deterministic_algorithms(False)


def test_each_call_has_its_effect_once_and_keeps_its_result():
    total = torch.zeros((), device="cuda")
    replayed = Replayed(lambda x, factor: (total.add_(x.sum() * factor) + 0,), total.device)
    calls = [(size, factor, call) for call in range(CALLS) for size in range(1, 4) for factor in (1, 2)]
    results = [replayed(torch.full((size,), call + 1.0), factor)[0] for size, factor, call in calls]
    assert torch.stack(results).tolist() == np.cumsum([size * factor * (i + 1) for size, factor, i in calls]).tolist()
    assert len(replayed.captures) == MOST_GRAPHS


def dqn_updates(settings, state=None):
    """Each update's errors, on batches that differ, and the learner."""
    learner = Learner(settings, 1, state)
    states, actions = random_states(settings.game, settings.environment, np.random.default_rng(1), 8 + CALLS)
    states, path = shrink(states, settings.network), learner._path
    batches = (example_batch(states[i:], settings.learner.batch_size, actions) for i in range(CALLS))
    return torch.stack([path.update(path.stage(batch)).errors for batch in batches]).cpu(), learner


@pytest.mark.parametrize(
    ("preset", "game"),
    [*((name, "pong") for name in ("default", "nips2013", "nature2015", "apex")), ("default", "CartPole-v1")],
)
def test_dqn_follows_the_cpu_and_its_state_moves_between_them(preset, game):
    cpu, cuda = (
        make_settings(preset, game, learner={"device": device, "precision": "float32", "batch_size": 32})
        for device in ("cpu", "cuda")
    )
    (expected, on_cpu), (got, on_cuda) = dqn_updates(cpu), dqn_updates(cuda)
    assert on_cuda.description.endswith("float32, CUDA graph"), on_cuda.message
    torch.testing.assert_close(got, expected, rtol=0, atol=0.02)
    assert on_cuda.mean_max_q() == pytest.approx(on_cpu.mean_max_q(), abs=0.02)
    moved = dqn_updates(cpu, on_cuda.get_state())[0], dqn_updates(cuda, on_cuda.get_state())[0]
    torch.testing.assert_close(*moved, rtol=0, atol=0.02)
    assert not torch.allclose(moved[1], got, atol=1e-4)


def test_deterministic_dqn_repeats_itself():
    (first, learner), (second, _) = (dqn_updates(make_settings(deterministic=True)) for _ in range(2))
    assert learner.description.endswith("CUDA graph"), learner.message
    assert torch.equal(first, second)


def world_figures(settings):
    """V's and M's losses as they train at a falling rate, and then a few generations' dream scores."""
    rng, learner, side = np.random.default_rng(0), WorldLearner(), settings.picture.side
    packed = [pack_picture(picture) for picture in rng.integers(256, size=(120, side, side, 3), dtype=np.uint8)]
    shard = {"pictures": np.frombuffer(b"".join(packed), np.uint8), "picture_bytes": np.array(list(map(len, packed)))}
    shard |= {"action": rng.random((120, 3), np.float32), "reward": rng.random(120, np.float32)}
    shard |= {"game_over": np.zeros(120, bool), "lengths": np.array([60, 60])}
    learner.start(settings, 1, {})
    losses = [learner.train("vision", [shard], 1, 60, i / CALLS, rng)[1] for i in range(CALLS)]
    latents = [learner.encode(shard)]
    losses += [learner.train("memory", latents, 1, 60, i / CALLS, rng)[1] for i in range(CALLS)]
    losses.append(learner.check("memory", latents[0])["loss"])
    model = WorldModel(settings, learner.policy(latents, None, rng) | {"basis": WorldModel(settings).basis._asdict()})
    dreams = Dreams(model, learner.starts(latents, rng), torch.device(settings.learner.device))
    candidates = rng.normal(0, 0.1, (CALLS, 3, settings.parameter_count))
    return losses, [dreams.score(some, np.full(3, i), Aim(1, 0.1)).scores for i, some in enumerate(candidates)]


@pytest.mark.parametrize("deterministic", [False, True])
def test_v_m_and_dreams_follow_the_cpu(deterministic):
    cpu, cuda = (
        world_settings("iterative", learner={"device": device}, dream={"decisions": 8}, deterministic=deterministic)
        for device in ("cpu", "cuda")
    )
    got = world_figures(cuda)
    for ours, expected in zip(got, world_figures(cpu), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0.01, atol=0.01)
    if deterministic:
        assert world_figures(cuda) == got
