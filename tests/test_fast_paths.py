"""Each fast path beside its plain twin."""

import math

import numpy as np
import pytest
import torch
from helpers import make_settings

from reverie.environments.batches import random_states
from reverie.learner import paths
from reverie.learner.dqn import DQN
from reverie.learner.optimizers import RMSProp
from reverie.models import sparse
from reverie.models.pixels import Pixels, shrink
from reverie.models.q_network import QNetwork


@pytest.mark.parametrize("pool", [1, 2])
@pytest.mark.parametrize("kind", ["scaled", "motion"])
def test_compiled_pixels_equal_plain_ones(pool, kind):
    settings = make_settings(network={"pool": pool, "input": kind}).network
    frames = np.random.default_rng(0).integers(256, size=(5, 4, 84, 84), dtype=np.uint8)
    pixels, stacks = Pixels(settings), shrink(frames, settings)
    np.testing.assert_array_equal(
        stacks, (torch.nn.functional.avg_pool2d(torch.tensor(frames) * 1.0, pool) + 0.5).floor()
    )
    pixels.fit(stacks)
    torch.testing.assert_close(pixels(torch.from_numpy(stacks)), pixels.plain(torch.from_numpy(stacks)))


@pytest.mark.parametrize("preset", ["nips2013", "nature2015"])
def test_compiled_rmsprop_equals_plain_rmsprop(preset):
    torch.manual_seed(0)
    fast = torch.randn(8, 4, 3, 3).to(memory_format=torch.channels_last)
    plain, start = fast.clone(), fast.clone()
    optimizers = [RMSProp({"w": weight}, make_settings(preset).learner) for weight in (fast, plain)]
    for _ in range(20):
        fast.grad = plain.grad = torch.randn_like(fast) / 100
        optimizers[0].step()
        optimizers[1].plain_step()
    torch.testing.assert_close(fast - start, plain - start, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("preset", ["default", "nature2015"])
@pytest.mark.parametrize("break_even", [0, math.inf])
@pytest.mark.parametrize("batch", [1, 7])
def test_layers_that_skip_zeros_equal_pytorchs(monkeypatch, preset, break_even, batch):
    torch.manual_seed(0)
    settings = make_settings(preset).network
    network, side = QNetwork(settings, 6), settings.side
    stacks, slope = torch.randint(256, (batch, 4, side, side), dtype=torch.uint8), torch.randn(batch, 6)

    def values_and_gradients():
        q = network(stacks)
        return q, torch.autograd.grad(q, list(network.parameters()), slope)

    monkeypatch.setattr(sparse, "BREAK_EVEN_DENSITY", break_even)
    ours = values_and_gradients()
    monkeypatch.setattr(sparse, "dense", lambda layer, x: layer(x))
    monkeypatch.setattr(sparse, "conv_relu", lambda layer, x: layer(x).relu())
    torch.testing.assert_close(ours, values_and_gradients(), rtol=1e-4, atol=1e-5)


def learner_and_example(device="cpu", precision="bfloat16"):
    settings = make_settings(learner={"precision": precision})
    states, actions = random_states("pong", settings.environment, np.random.default_rng(0), 16)
    states = shrink(states, settings.network)
    torch.manual_seed(0)
    network = QNetwork(settings.network, actions)
    network.pixels.fit(states)
    return DQN(network.to(device), settings.learner), paths.example_batch(states, 16, actions)


def test_a_fast_update_that_agrees_is_used_and_the_check_leaves_no_trace():
    dqn, example = learner_and_example()
    before = dqn.get_state()
    path, message = paths.choose_path(dqn, example)
    assert (path.name, message) == ("bfloat16", "")
    np.testing.assert_equal(dqn.get_state(), before)


def test_a_fast_update_that_disagrees_is_dropped_with_a_message(monkeypatch):
    values = QNetwork.values
    monkeypatch.setattr(QNetwork, "values", lambda self, x: values(self, x) * (3 if self.mixed_precision else 1))
    dqn, example = learner_and_example()
    path, message = paths.choose_path(dqn, example)
    assert path.name == "float32"
    assert not dqn.online.mixed_precision
    assert "differed from plain float32" in message


def test_auto_precision_follows_whichever_is_faster(monkeypatch):
    dqn, example = learner_and_example(precision="auto")
    clock, backward = [0], dqn.backward

    def timed_backward(batch):
        clock[0] += 2 if dqn.online.mixed_precision else 3 if dqn.updates < 100 else 1
        return backward(batch)

    monkeypatch.setattr(paths, "has_bfloat16", lambda _: True)
    monkeypatch.setattr(paths.time, "thread_time", lambda: clock[0])
    monkeypatch.setattr(dqn, "backward", timed_backward)
    path, _ = paths.choose_path(dqn, example)
    for dqn.updates, expected in ((0, True), (100, False)):
        path.update(path.stage(example))
        assert dqn.online.mixed_precision == dqn.target.mixed_precision == expected
