"""One update of each preset, against the papers' equations worked through in NumPy with no autograd."""

import numpy as np
import pytest
import torch
from helpers import make_settings
from numpy.lib.stride_tricks import sliding_window_view

from reverie.learner.dqn import DQN, Transitions
from reverie.models.q_network import QNetwork

ACTIONS, BATCH = 4, 6
# Written out here, not read from the presets, so that a changed preset fails.
PRESETS = {
    "nips2013": {"strides": (4, 2), "rate": 2e-4, "rmsprop": (0.99, 1e-6, False)},
    "nature2015": {"strides": (4, 2, 1), "rate": 2.5e-4, "rmsprop": (0.95, 0.01 / 32**2, True), "huber": True},
    "apex": {"strides": (4, 2, 1), "rate": 6.25e-5, "rmsprop": (0.95, 1.5e-7, True), "dueling": True, "clip": 40},
    "default": {"strides": (2, 2), "rate": 4e-4, "dueling": True, "ours": True},
}


def pixels(stacks, w, how):
    if not how.get("ours"):
        return stacks / 255
    frames = stacks.astype(float)
    return np.concatenate([np.diff(frames, axis=1), (frames[:, 3:] - w["pixels.mean_frame"]) / 2], axis=1) / 16


def forward(stacks, w, how):
    """Q, and the function that takes dLoss/dQ to each weight's gradient."""
    x, layers = pixels(stacks, w, how), []
    for i, stride in enumerate(how["strides"]):
        kernel = w[f"convs.{i}.weight"]
        windows = sliding_window_view(x, kernel.shape[2:], axis=(2, 3))[:, :, ::stride, ::stride]
        z = np.einsum("bchwij,ocij->bohw", windows, kernel, optimize=True) + w[f"convs.{i}.bias"][:, None, None]
        layers.append((i, stride, x.shape, windows, z > 0))
        x = np.maximum(z, 0)
    flat = x.transpose(0, 2, 3, 1).reshape(len(x), -1)
    dense = flat @ w["dense.weight"].T + w["dense.bias"]
    if how.get("ours"):
        spread = np.sqrt(dense.var(axis=1, keepdims=True) + 1e-5)
        normed = (dense - dense.mean(axis=1, keepdims=True)) / spread
        dense = normed * w["norm.weight"] + w["norm.bias"]
    hidden = np.maximum(dense, 0)
    # Q = V + A - mean A is linear in the head's outputs.
    to_q = np.vstack([np.ones(ACTIONS), np.eye(ACTIONS) - 1 / ACTIONS]) if how.get("dueling") else np.eye(ACTIONS)

    def backward(d):
        d = d @ to_q.T
        g = {"head.weight": d.T @ hidden, "head.bias": d.sum(0)}
        d = d @ w["head.weight"] * (dense > 0)
        if how.get("ours"):
            g |= {"norm.weight": (d * normed).sum(0), "norm.bias": d.sum(0)}
            d = d * w["norm.weight"]
            d = (d - d.mean(1, keepdims=True) - normed * (d * normed).mean(1, keepdims=True)) / spread
        g |= {"dense.weight": d.T @ flat, "dense.bias": d.sum(0)}
        d = (d @ w["dense.weight"]).reshape(x.transpose(0, 2, 3, 1).shape).transpose(0, 3, 1, 2)
        for i, stride, shape, windows, active in reversed(layers):
            d, kernel, below = d * active, w[f"convs.{i}.weight"], np.zeros(shape)
            g[f"convs.{i}.weight"] = np.einsum("bchwij,bohw->ocij", windows, d, optimize=True)
            g[f"convs.{i}.bias"] = d.sum((0, 2, 3))
            span = stride * d.shape[2]
            for row, column in np.ndindex(kernel.shape[2:]):
                share = np.einsum("bohw,oc->bchw", d, kernel[:, :, row, column])
                below[:, :, row : row + span : stride, column : column + span : stride] += share
            d = below
        return g

    return (hidden @ w["head.weight"].T + w["head.bias"]) @ to_q, backward


def first_step(g, how):
    """The optimiser's first change, from moments of zero."""
    if "rmsprop" not in how:
        return -how["rate"] * g / (abs(g) + 1e-5)  # Adam's bias corrections cancel its decays
    decay, epsilon, centred = how["rmsprop"]
    return -how["rate"] * g / np.sqrt((1 - decay) * g**2 - centred * ((1 - decay) * g) ** 2 + epsilon)


def make_dqn(preset):
    torch.manual_seed(0)
    settings = make_settings(preset)
    network = QNetwork(settings.network, ACTIONS)
    network.pixels.fit(
        np.random.default_rng(1).integers(
            256, size=(8, 4, settings.network.side, settings.network.side), dtype=np.uint8
        )
    )
    dqn = DQN(network, settings.learner)
    with torch.no_grad():  # so that the online and the target network disagree
        network.head.weight.normal_(0, 0.2)
    return dqn


def make_batch(preset, reward_scale=1):
    rng, side = np.random.default_rng(0), make_settings(preset).network.side
    return (
        rng.integers(256, size=(2, BATCH, 4, side, side), dtype=np.uint8),
        rng.integers(ACTIONS, size=BATCH),
        np.float32([0, 1, -1, 3, 0.2, 0]) * reward_scale,
        np.float32([0.99, 0.99, 0, 0.97, 0.99, 0]),
        rng.uniform(0.3, 1, BATCH).astype(np.float32),
    )


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("threads", [1, 2])  # with one, a second thread works out the weights' gradients
def test_one_update_equals_one_worked_by_hand(preset, threads):
    torch.set_num_threads(threads)
    how, dqn = PRESETS[preset], make_dqn(preset)
    (states, next_states), action, reward, discount, weight = batch = make_batch(preset, 1000 if "clip" in how else 1)
    before, each = dqn.get_state(), np.arange(BATCH)
    online = {name: array.astype(float) for name, array in before["online"].items()}

    next_q = forward(next_states, online if preset == "nips2013" else before["target"], how)[0]
    chooser = forward(next_states, online, how)[0] if preset == "apex" else next_q
    assert preset != "apex" or (chooser.argmax(1) != next_q.argmax(1)).any()
    q, backward = forward(states, online, how)
    errors = reward + discount * next_q[each, chooser.argmax(1)] - q[each, action]
    assert abs(errors).max() > 1 > abs(errors).min()
    slope = np.zeros_like(q)
    slope[each, action] = -weight * (errors.clip(-1, 1) if how.get("huber") else errors) / BATCH
    gradients = backward(slope)
    if "clip" in how:
        norm = np.sqrt(sum((g**2).sum() for g in gradients.values()))
        assert norm > how["clip"]
        gradients = {name: g * how["clip"] / norm for name, g in gradients.items()}

    result = dqn.update(dqn.prepare(Transitions(*map(torch.from_numpy, batch))))
    np.testing.assert_allclose(result.errors, errors, rtol=1e-4, atol=1e-5)
    for name, parameter in dqn.online.named_parameters():
        change, expected = parameter.detach().numpy() - online[name], first_step(gradients[name], how)
        assert np.linalg.norm(parameter.grad.numpy() - gradients[name]) < 1e-3 * np.linalg.norm(gradients[name]), name
        assert np.linalg.norm(change - expected) < 1e-2 * np.linalg.norm(expected), name


@pytest.mark.parametrize(
    ("preset", "period", "rate"), [("nature2015", 2500, 1), ("apex", 2500, 1), ("default", 4, 0.04)]
)
def test_the_target_network_moves_on_schedule(preset, period, rate):
    dqn = make_dqn(preset)
    start = dqn.target.head.weight.clone()
    for _ in range(period - 1):
        dqn.count_update()
    assert torch.equal(dqn.target.head.weight, start)
    dqn.count_update()
    torch.testing.assert_close(dqn.target.head.weight, start + rate * (dqn.online.head.weight - start))


@pytest.mark.parametrize(("preset", "count"), [("nips2013", 677_172), ("nature2015", 1_686_180)])
def test_the_papers_networks_have_their_sizes(preset, count):
    assert sum(parameter.numel() for parameter in make_dqn(preset).online.parameters()) == count


@pytest.mark.parametrize("preset", PRESETS)
def test_a_restored_learner_takes_the_same_next_update(preset):
    dqn, again = make_dqn(preset), make_dqn(preset)
    batch = Transitions(*map(torch.from_numpy, make_batch(preset)))
    for _ in range(5):
        dqn.update(dqn.prepare(batch))
    again.set_state(dqn.get_state())
    for learner in (dqn, again):
        learner.update(learner.prepare(batch))
    np.testing.assert_equal(again.get_state(), dqn.get_state())
