"""Dreams without Ray: the batch, the temperature, and a world small enough to learn in seconds."""

import numpy as np
import pytest
import torch
from helpers import world_settings

from reverie.evolution import dreams
from reverie.evolution.dreams import Dreams
from reverie.evolution.search import Search
from reverie.experiment import rollouts
from reverie.experiment.scores import Aim
from reverie.learner.memory import MemoryLearner
from reverie.learner.world import WorldLearner
from reverie.models import controller
from reverie.models.dream import Dream, Noise
from reverie.models.drivers import WorldModel
from reverie.models.memory import Memory

CPU = torch.device("cpu")


def random_starts(settings, rng):
    sizes = settings.vision.latents, settings.memory.units, settings.memory.units
    return {name: rng.standard_normal((50, size), np.float32) / 2 for name, size in zip("zhc", sizes, strict=True)}


def one_dream(model, parameters, start, uniforms, normals, aim):
    memory, (z, h, c), total, alive = model.memory, start, 0, 1
    for uniform, normal in zip(uniforms, normals, strict=True):
        (layer,) = controller.layers(model.settings, parameters[None])
        outputs = model.basis(torch.cat([z, h]).numpy()) @ layer[0, :-1] + layer[0, -1]
        action = controller.to_action(torch.tensor(outputs, dtype=torch.float32))
        _, ((h,), (c,)) = memory.lstm(torch.cat([z, action])[None], (h[None], c[None]))
        mixture, outcome = memory.predict(h, z), memory.outcome(h)
        z = mixture.sample(uniform, normal, model.settings.dream.temperature)
        total += alive * (outcome.reward - aim.curiosity * mixture.log_likelihood(z).mean())
        alive *= 1 - outcome.end_logit.sigmoid()
    if aim.enough is not None and total > (most := aim.enough * len(normals) / model.settings.environment.decisions):
        total = most + (total - most) / 10
    return float(total - aim.end_penalty * (1 - alive))


@pytest.mark.parametrize("aim", [Aim(), Aim(end_penalty=3, curiosity=0.5), Aim(curiosity=0.5, enough=1)])
def test_batched_dreams_equal_one_at_a_time_dreams_on_the_same_noise(aim, monkeypatch):
    monkeypatch.setattr(dreams, "CPU_BATCH", 6)
    dream = {"decisions": 10, "rollouts": 3, "temperature": 1.3}
    settings, rng = world_settings("dream", dream=dream, environment={"max_steps": 60}), np.random.default_rng(0)
    model = WorldModel(settings)
    model.basis = controller.principal_basis(rng.normal(1, 2, (500, settings.feature_count)), len(model.basis.axes.T))
    batch = Dreams(model, random_starts(settings, rng), CPU)
    parameters, seeds = rng.normal(0, 0.3, (5, settings.parameter_count)), np.array([1, 2, 1, 1, 2])
    expected = []
    for candidate, seed in zip(parameters, seeds, strict=True):
        starts, noise = batch.track(seed)
        returns = [
            one_dream(model, candidate, [part[i] for part in starts], *(part[:, i] for part in noise), aim)
            for i in range(3)
        ]
        expected.append(np.mean(returns) * settings.environment.decisions / 10)
    assert batch.score(parameters, seeds, aim).scores == pytest.approx(expected, abs=1e-4)
    assert np.ptp(expected) > 0.01


def test_temperature_widens_a_dreams_samples_by_its_root():
    settings, count = world_settings("dream", memory={"mixtures": 1}), 2_000
    memory, spreads = Memory(settings).requires_grad_(False), []
    for temperature in (0.25, 1, 4):
        sizes = settings.vision.latents, settings.memory.units, settings.memory.units
        dream = Dream(memory, temperature, *(torch.zeros(count, size) for size in sizes))
        dream.step(torch.zeros(count, 3), Noise.draw(np.random.default_rng(len(spreads)), *dream.z.shape))
        spreads.append(float(dream.z.std(dim=0).mean()))
    assert np.divide(spreads, spreads[1]) == pytest.approx([0.5, 1, 2], rel=0.02)


def test_a_stall_or_the_games_rules_end_an_episode_and_the_time_limit_does_not():
    shard = {"lengths": np.array([2, 3, 3]), "game_over": np.arange(8) == 7}
    assert np.flatnonzero(rollouts.ends(shard, 3)).tolist() == [1, 7]


def test_a_finished_lap_is_no_failure():
    shard = {"lengths": np.array([2, 2, 2]), "game_over": np.isin(np.arange(6), [3, 5])}
    shard["reward"] = np.array([3, -0.3, 3, 3, 3, -100])  # a stall, a lap, and a car that left the field
    assert np.flatnonzero(rollouts.failures(shard, 3)).tolist() == [1, 5]


def test_the_run_up_to_a_stall_is_marked():
    shard = {"lengths": np.array([10, 10, 12, 4]), "game_over": np.arange(36) == 19, "action": np.zeros(36)}
    assert np.flatnonzero(rollouts.run_ups(shard, 12, 2)).tolist() == [5, 6, 32]


def test_only_a_whole_world_learns_from_the_reward():
    rng = np.random.default_rng(0)
    shard = play_ledge(lambda _: rng.uniform(-1, 1, 3), 8, rng)
    for preset, sees_reward in (("default", False), ("dream", True)):
        learner = MemoryLearner(world_settings(preset, vision={"latents": 2}), CPU)
        shards = shard, shard | {"reward": shard["reward"] + 5}
        first, second = (learner.loss(*next(learner.batches([one], 1, np.random.default_rng(0)))) for one in shards)
        assert (first.item() != second.item()) == sees_reward


def play_ledge(policy, episodes, rng):
    """A point on a ledge is pushed by a wind. It earns most at the middle, and falls off beyond 1.5."""
    rows, lengths = [], []
    for _ in range(episodes):
        place, wind = rng.uniform(-1, 1, 2)
        for step in range(30):
            z = np.array([place, wind], np.float32)
            action = np.asarray(policy(z), np.float32)
            place += 0.3 * action[0] + 0.15 * wind
            rows.append((z, action, np.float32(1 - abs(place)), abs(place) > 1.5))
            if rows[-1][-1] or step == 29:
                lengths.append(step + 1)
                break
    shard = dict(zip(("mean", "action", "reward", "game_over"), map(np.array, zip(*rows, strict=True)), strict=True))
    return shard | {"log_variance": np.full_like(shard["mean"], -7), "lengths": np.array(lengths)}


def test_a_controller_evolved_only_in_the_dream_solves_the_real_environment():
    settings = world_settings(
        "dream",
        environment={"max_steps": 30, "action_repeat": 1},
        vision={"latents": 2},
        memory={
            "units": 24,
            "head_units": 24,
            "learning_rate": 0.01,
            "sequence_steps": 30,
            "batch_size": 32,
            "updates": 500,
        },
        controller={"components": 4},
        evolution={"population": 16, "sigma": 0.3},
        dream={"decisions": 20, "rollouts": 16, "temperature": 1},
    )
    rng, learner = np.random.default_rng(0), WorldLearner()
    data = [play_ledge(lambda _: rng.uniform(-1, 1, 3), 400, rng)]
    learner.start(settings, 1, {})
    learner.train("memory", data, 500, 120, 0, rng)
    figures = learner.check("memory", play_ledge(lambda _: rng.uniform(-1, 1, 3), 40, rng))
    assert figures["reward_error"] < figures["mean_reward_error"] / 10

    weights = learner.policy(data, None, rng)
    model = WorldModel(settings, weights)
    batch, search = Dreams(model, learner.starts(data, rng), CPU), Search(settings.evolution, weights["controller"])
    for _ in range(50):
        search.generation(lambda *episodes: np.array(batch.score(*episodes, Aim()).scores), rng)

    def real_score(parameters):
        act, state = controller.Controllers(settings, model.basis, torch.tensor(parameters[None]).float()), []

        def policy(z):
            z = torch.tensor(z[None])
            action = controller.to_action(act(torch.cat([z, state[0]], dim=1)[None])[0][0])
            state[:] = model.memory.step(z, action, tuple(state))
            return action[0].numpy()

        def episode():
            state[:] = torch.zeros(2, 1, settings.memory.units)
            return play_ledge(policy, 1, rng)["reward"].sum()

        return np.mean([episode() for _ in range(30)])

    assert real_score(weights["controller"]) < 10 < 26 < real_score(search.average)  # of at most 30
