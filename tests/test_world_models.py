"""V, M and C beside `torch.distributions` and the paper."""

import numpy as np
import pytest
import torch
from helpers import world_settings
from torch import distributions

from reverie import RunFailedError
from reverie.learner.memory import MemoryLearner
from reverie.learner.vision import VisionLearner
from reverie.models import controller
from reverie.models.memory import Memory, Mixture
from reverie.models.vision import Vision, kl_divergence

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def reference(mixture, temperature=1):
    logits, means, log_sigmas = (part.transpose(-1, -2) for part in mixture)
    normals = distributions.Normal(means, log_sigmas.exp() * temperature**0.5)
    return distributions.MixtureSameFamily(distributions.Categorical(logits=logits / temperature), normals)


def test_the_papers_three_parameter_counts():
    settings = world_settings("paper")
    networks = Vision(settings), Memory(settings)
    counts = [sum(weight.numel() for weight in net.parameters() if weight.requires_grad) for net in networks]
    assert [*counts, settings.parameter_count] == [4_348_547, 422_368, 867]


def test_the_kl_term():
    mean, log_variance = torch.randn(2, 5, 8)
    posterior, prior = distributions.Normal(mean, (log_variance / 2).exp()), distributions.Normal(0, 1)
    torch.testing.assert_close(kl_divergence(mean, log_variance), distributions.kl_divergence(posterior, prior).sum(1))


def test_the_papers_loss_is_squared_error_plus_kl_with_a_floor():
    learner = VisionLearner(world_settings("paper"), CPU)
    pictures, noise = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8), torch.randn(2, 32)
    for shift, floored in ((0, True), (2, False)):
        learner.network.posterior.bias.data[:32] += shift
        mean, log_variance = learner.network.encode(pictures)
        decoded = learner.network.decode(mean + (log_variance / 2).exp() * noise)
        kl = 16 if floored else kl_divergence(mean, log_variance).mean()
        torch.testing.assert_close(learner.loss(pictures, noise), (decoded - pictures / 255).square().sum() / 2 + kl)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_decoders_matrix_products_equal_transposed_convolutions(preset):
    layer = Vision(world_settings(preset)).decoder[0]
    x = torch.randn(3, layer.in_channels, 1, 1)
    torch.testing.assert_close(layer(x), torch.nn.ConvTranspose2d.forward(layer, x))


def test_the_mixtures_likelihood_and_mean():
    mixture, z = Mixture(*torch.randn(3, 6, 5, 4)), torch.randn(6, 4) * torch.tensor([1, 1, 1, 300])
    torch.testing.assert_close(mixture.log_likelihood(z), reference(mixture).log_prob(z))
    torch.testing.assert_close(mixture.mean(), reference(mixture).mean)


def test_a_joint_mixtures_likelihood_and_samples():
    mixture, z = Mixture(torch.randn(5, 1), torch.randn(5, 4) * 2, torch.randn(5, 4) / 2), torch.randn(6, 4)
    normals = distributions.Independent(distributions.Normal(mixture.means, mixture.log_sigmas.exp()), 1)
    joint = distributions.MixtureSameFamily(distributions.Categorical(logits=mixture.logits[:, 0]), normals)
    torch.testing.assert_close(mixture.log_likelihood(z)[:, 0] * 4, joint.log_prob(z))
    many = Mixture(*(part.expand(50_000, -1, -1) for part in mixture))
    samples = many.sample(torch.rand(50_000, 4), torch.randn(50_000, 4))
    torch.testing.assert_close(samples.T.cov(), joint.sample((50_000,)).T.cov(), atol=0.2, rtol=0)


@pytest.mark.parametrize("temperature", [0.3, 1, 2])
def test_the_mixtures_samples(temperature):
    count, mixture = 20_000, Mixture(*torch.randn(3, 1, 5, 4) * torch.tensor([1, 3, 0.5])[:, None, None, None])
    many = Mixture(*(part.expand(count, -1, -1) for part in mixture))
    samples = many.sample(torch.rand(count, 4), torch.randn(count, 4), temperature)
    quantiles = reference(mixture, temperature).cdf(samples).sort(dim=0).values
    assert (quantiles - torch.linspace(0, 1, count)[:, None]).abs().max() < 0.015


def test_the_loss_of_m_is_bounded_and_ignores_padding():
    learner = MemoryLearner(world_settings(), CPU)
    z, action = torch.randn(2, 9, world_settings().vision.latents), torch.rand(2, 9, 3)
    real = (torch.arange(9) < 5).expand(2, -1)
    torch.testing.assert_close(learner.terms(z, action, real), learner.terms(z[:, :5], action[:, :5], real[:, :5]))
    learner.network.head.weight.data.zero_()
    learner.network.head.bias.data.view(3, -1).copy_(torch.tensor([[0], [0], [-1e4]]))  # certain that nothing changes
    assert -6 < learner.terms(torch.zeros_like(z), action, real)["loss"] < -5


def test_stepping_m_equals_running_it_over_a_sequence():
    settings = world_settings()
    learner = MemoryLearner(settings, CPU)
    z, action = torch.randn(20, settings.vision.latents), torch.rand(20, 3)
    state, seen = (torch.zeros(1, settings.memory.units),) * 2, []
    for step in range(20):
        state = (torch.zeros_like(state[0]),) * 2 if step == 7 else state
        seen.append(state[0][0])
        state = learner.network.step(z[step, None], action[step, None], state)
    shard = {"mean": z.numpy(), "action": action.numpy(), "lengths": np.array([7, 13])}
    np.testing.assert_allclose(learner.states([shard])["h"], torch.stack(seen).detach(), atol=1e-6)


def test_m_learns_a_world_that_actions_move_and_beats_nothing_changes():
    settings, rng = (
        world_settings(vision={"latents": 3}, memory={"units": 16, "learning_rate": 0.01}),
        np.random.default_rng(0),
    )

    def shard():
        action = rng.uniform(-1, 1, (8, 40, 3)).astype(np.float32)
        mean = (0.2 * (action.cumsum(axis=1) - action)).reshape(-1, 3)
        columns = {"mean": mean, "log_variance": np.full_like(mean, -8), "action": action.reshape(-1, 3)}
        return columns | {"lengths": np.full(8, 40)}

    learner = MemoryLearner(settings, CPU)
    learner.trainer.train(learner.batches([shard() for _ in range(8)], 200, rng), 60, lambda _: 1)
    figures = learner.check(shard())
    assert figures["no_change_error_1"] == pytest.approx(0.04 / 3, rel=0.15)
    assert figures["no_change_error_10"] == pytest.approx(0.4 / 3, rel=0.3)
    assert figures["loss"] < figures["no_change_loss"] - 1
    assert all(figures[f"error_{ahead}"] < figures[f"no_change_error_{ahead}"] / 5 for ahead in (1, 10))


def test_a_loss_that_is_not_finite_names_its_cause_and_is_never_saved():
    learner = MemoryLearner(world_settings(), CPU)
    z = np.full((20, world_settings().vision.latents), np.nan, np.float32)
    shard = {"mean": z, "log_variance": z, "action": z[:, :3], "lengths": np.array([20])}
    with pytest.raises(RunFailedError, match=r"memory loss is not finite; try a lower memory\.learning_rate"):
        learner.trainer.train(learner.batches([shard], 2, np.random.default_rng(0)), 60, lambda _: 1)
    with pytest.raises(RunFailedError, match="not finite"):
        learner.trainer.get_state()


def test_the_papers_action():
    actions = controller.to_action(torch.tensor([[0.5, 0.5, 0.5], [-0.5, -0.5, -0.5]]).atanh())
    np.testing.assert_allclose(actions, [[0.5, 0.75, 0.5], [-0.5, 0.25, 0]], atol=1e-6)


@pytest.mark.parametrize("preset", ["default", "v-hidden"])
def test_a_controller_carries_over_to_new_features(preset):
    settings, rng = world_settings(preset), np.random.default_rng(0)
    inputs = settings.layer_shapes[0][0] - 1
    old, seen = rng.normal(size=settings.parameter_count), rng.normal(size=(500, inputs))
    first, *rest = controller.layers(settings, old[None])
    outputs = seen @ first[0, :-1] + first[0, -1]
    features = seen @ np.linalg.qr(rng.normal(size=(settings.feature_count, inputs)))[0].T * 3 + 1
    basis = controller.principal_basis(features, inputs)
    np.testing.assert_allclose(np.cov(basis(features), rowvar=False), np.eye(inputs), atol=0.02)
    new = controller.refit(settings, old, basis(features), outputs)[None]
    _, carried = controller.Controllers(settings, basis, torch.tensor(new))(torch.tensor(features[None]))
    np.testing.assert_allclose(carried[0], outputs, atol=1e-4)
    _, *new_rest = controller.layers(settings, new)
    np.testing.assert_equal(new_rest, rest)
