import numpy as np
import pytest
from helpers import make_settings

from reverie.actors import collector, evaluator
from reverie.actors.collector import Collector, epsilons
from reverie.environments.emulators import Emulators
from reverie.experiment import seeds
from reverie.models.pixels import shrink
from reverie.models.q_network import QNetwork, epsilon_greedy
from reverie.models.weights import to_arrays
from reverie.replay_server.client import ReplayClient
from reverie.replay_server.shard import Shard


@pytest.fixture
def seen(monkeypatch):
    """(state, action, outcome, next state, whether the game ended) for each real step of the first emulator."""
    steps = []

    class Watched(Emulators):
        def step(self, actions):
            before, was_last = self.stacks[0], self.last[0]
            outcome = super().step(actions)
            if not was_last:
                steps.append((before, actions[0], outcome, self.stacks[0], self.last[0]))
            return outcome

    monkeypatch.setattr(collector.batches, "Emulators", Watched)
    return steps


def collect(settings, chunks):
    """Every transition that reaches the replay, in order, and the games that ended."""
    actor, rng, games = Collector(settings, 0, 1), np.random.default_rng(0), []
    shard = Shard(settings.replay, rng)
    for _ in range(chunks):
        sent, played = actor.collect(0)
        shard.insert(sent[0])
        games += played.games
    sample = shard.sample(20_000)
    return ReplayClient(None, 1, settings.network.frame_shape, 0, rng).decode(
        sample, np.unique(sample.ids, return_index=True)[1]
    ), games


@pytest.mark.parametrize("pool", [1, 2])
def test_a_time_limit_bootstraps_from_the_true_last_frame(seen, pool):
    settings = make_settings(
        "nature2015", network={"pool": pool}, actors={"emulators": 1}, environment={"max_frames": 200}
    )
    batch, games = collect(settings, 8)
    assert len(games) == 2
    assert len(batch.action) == len(seen) - 1  # no transition for a reset; the last one's future has not arrived
    np.testing.assert_allclose(batch.discount, 0.99)
    for i, (state, action, _, next_state, _) in enumerate(seen[:-1]):
        np.testing.assert_array_equal(batch.stacks[:, i], shrink(np.array([state, next_state]), settings.network))
        assert batch.action[i] == action


@pytest.mark.parametrize(("preset", "endings"), [("nips2013", 1), ("nature2015", 3)])
def test_learning_sees_clipped_rewards_and_lives_but_scores_are_raw_whole_games(seen, preset, endings):
    settings = make_settings(preset, "space_invaders", actors={"emulators": 1}, replay={"capacity": 50_000})
    batch, games = collect(settings, 70)
    length = [ended for *_, ended in seen].index(True) + 1
    rewards = [outcome.reward[0] for _, _, outcome, *_ in seen[:length]]
    assert games[0] == (sum(rewards), length)
    assert max(rewards) > 1
    np.testing.assert_array_equal(batch.reward[:length], np.sign(rewards))
    assert (batch.discount[:length] == 0).sum() == endings
    assert batch.discount[length - 1] == 0


def test_exploration_schedules():
    nature, apex = make_settings("nature2015"), make_settings("apex")
    at = [epsilons(nature, np.arange(1), step)[0] for step in (0, 50_000, 550_000, 1_050_000, 10**8)]
    assert at == pytest.approx([1, 1, 0.55, 0.1, 0.1])
    assert epsilons(apex, np.array([0, 127]), 50_000) == pytest.approx([0.4, 0.4**8])


def test_evaluation_plays_one_whole_game_per_seed(monkeypatch):
    monkeypatch.setattr(evaluator, "GAMES_AT_ONCE", 2)
    settings = make_settings(game="qbert", validation={"epsilon": 1})
    expected, steps = [], 0
    for seed in range(5):
        game, rng = Emulators("qbert", settings.environment, np.array([seed])), np.random.default_rng(seed)
        expected.append(0)
        while not game.last[0]:
            expected[-1] += game.step(epsilon_greedy(np.zeros((1, 6)), 1, rng)).reward[0]
            steps += 1
    scores = evaluator.play(settings, to_arrays(QNetwork(settings.network, 6).state_dict()), np.arange(5))
    assert (scores.scores, scores.steps) == (expected, steps)
    assert len(set(expected)) > 1


def test_training_validation_and_evaluation_never_share_a_seed():
    rng = np.random.default_rng(0)
    evaluation = seeds.evaluation_seeds(2**30 - 5, 10_000)
    training, validation = seeds.training_seeds(rng, 100_000), seeds.validation_seeds(rng, 100_000)
    assert evaluation.max() < training.min() < training.max() < validation.min() < validation.max() < 2**31
