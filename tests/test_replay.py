import gc
import weakref
from collections import Counter

import numpy as np
import pytest
from helpers import make_settings
from naive_replay import SIDE, Writer, as_tuples, names, transitions

from reverie.experiment.dqn_settings import BLOCK
from reverie.replay_server import sum_tree
from reverie.replay_server.client import ReplayClient
from reverie.replay_server.journal import Journal
from reverie.replay_server.shard import Shard

NO_ERRORS = np.empty(0, np.int64), np.empty(0)


def replay_settings(**changes):
    return make_settings().replay.model_copy(update={"shards": 1, "capacity": 256} | changes)


def client_of(shards, importance_exponent=0.0):
    def exchange(requests):
        return [shard.exchange(*request) for shard, request in zip(shards, requests, strict=True)]

    return ReplayClient(exchange, len(shards), (SIDE, SIDE), importance_exponent, np.random.default_rng(0))


def draw_each_once(client, count):
    sample = client.draw(1, count, *NO_ERRORS).sample
    return client.decode(sample, np.unique(sample.ids, return_index=True)[1])


@pytest.mark.parametrize("seed", range(24))
def test_samples_equal_a_naive_list(seed, tmp_path):
    """Over random games, chunk lengths, evictions, shard counts, actors that restart and shards that restart."""
    rng = np.random.default_rng(seed)
    count, n_step, slots = int(rng.integers(1, 5)), int(rng.integers(1, 13)), BLOCK * int(rng.integers(12, 30))
    settings = replay_settings(shards=count, capacity=count * slots, n_step=n_step, discount=0.5, priority_exponent=0)

    def open_shard(i):
        return Shard(settings, rng, Journal(tmp_path / str(i), settings.shard_blocks))

    def new_writer():
        writers.append(Writer(rng, int(rng.integers(1, 4)), ending=rng.choice([0.02, 0.1, 0.3])))
        return writers[-1]

    shards, stored, writers = [open_shard(i) for i in range(count)], [[] for _ in range(count)], []
    active = [[new_writer(), new_writer()] for _ in shards]
    for _ in range(4):
        for i in rng.permutation(np.repeat(np.arange(count), 4)):
            which = rng.integers(2)
            if rng.random() < 0.15:
                active[i][which] = new_writer()
            if rng.random() < 0.15:
                shards[i] = open_shard(i)
            chunk, row_names = active[i][which].chunk(int(rng.integers(1, 4)))
            shards[i].insert(chunk)
            stored[i] += row_names
        held = {name for order in stored for name in order[-slots:]}
        everything = (one for writer in writers for rows in writer.streams for one in transitions(rows, n_step, 0.5))
        expected = {one for one in everything if held.issuperset(one[0])}
        assert sum(shard.status().mass for shard in shards) == len(expected)
        batch = draw_each_once(client_of(shards), 25 * len(expected))
        assert set(as_tuples(batch)) == expected
        assert len(batch.keys) == len(expected)


@pytest.mark.parametrize("alpha", [0, 0.6])
def test_unequal_shards_sample_as_one_replay(alpha):
    rng = np.random.default_rng(0)
    shards = [Shard(replay_settings(priority_exponent=alpha), rng) for _ in range(3)]
    for shard, blocks in zip(shards, (2, 4, 12), strict=True):
        shard.insert(Writer(rng, 1).chunk(blocks)[0])
    client = client_of(shards, importance_exponent=0.4)
    keys = draw_each_once(client, 100_000).keys
    errors = rng.normal(size=len(keys)) * np.where(keys % 3 == 0, 20, 1)
    client.draw(1, 1, keys, errors)
    chances = (abs(errors) + 0.01) ** alpha / ((abs(errors) + 0.01) ** alpha).sum()

    drawn = client.draw(3_000, 64, *NO_ERRORS)
    counts = Counter(drawn.sample.ids.tolist())
    expected = chances * len(drawn.sample.ids)
    assert (abs([counts[key] for key in keys] - expected) < 4.5 * np.sqrt(expected)).all()

    batch = client.decode(drawn.sample, drawn.batches[0])
    assert set(batch.keys % 3) == {0, 1, 2}
    weights = (len(keys) * chances[np.searchsorted(keys, batch.keys)]) ** -0.4
    np.testing.assert_allclose(batch.weight, weights / weights.max(), rtol=1e-5)


def test_first_priorities_are_the_actors_errors():
    rng = np.random.default_rng(0)
    chunk, order = Writer(rng, 1, ending=0).chunk(2)
    chunk.value[:] = rng.normal(size=chunk.value.shape)
    shard = Shard(replay_settings(n_step=2, discount=0.5, priority_exponent=0.6), rng)
    shard.insert(chunk)
    reward, (taken, best) = chunk.reward[0], chunk.value[0].T
    errors = reward[:-2] + 0.5 * reward[1:-1] + 0.25 * best[2:] - taken[:-2]
    sample = shard.sample(20)
    batch = client_of([shard]).decode(sample, np.arange(20))
    rows = [order.index(name) for name in names(batch.stacks)[0, :, -1]]
    np.testing.assert_allclose(sample.priority, (abs(errors[rows]) + 0.01) ** 0.6, rtol=1e-5)


def test_a_late_priority_does_not_land_on_a_newer_transition():
    rng = np.random.default_rng(0)
    shard, writer = Shard(replay_settings(capacity=64), rng), Writer(rng, 1)
    shard.insert(writer.chunk(8)[0])
    old = shard.sample(100).ids
    shard.insert(writer.chunk(8)[0])
    mass = shard.status().mass
    shard.update_priorities(old, np.full(100, 1e6))
    assert shard.status().mass == mass
    shard.update_priorities(shard.sample(1).ids, [1e6])
    assert shard.status().mass > 10 * mass


def test_the_sum_tree_never_drifts_onto_an_empty_leaf():
    rng, tree = np.random.default_rng(0), np.zeros(2 * 100)
    for leaf, exponent in zip(rng.integers(100, size=20_000), rng.uniform(-8, 8, 20_000), strict=True):
        sum_tree.set_weight(tree, leaf, 10**exponent)
    for leaf in range(100):
        sum_tree.set_weight(tree, leaf, 1e-9 * (leaf == 37))
    assert tree[1] == 1e-9
    assert {sum_tree.find(tree, fraction) for fraction in (0.0, 0.5, np.nextafter(1, 0))} == {37}


def test_a_shard_keeps_none_of_the_arrays_that_it_is_given():
    rng = np.random.default_rng(0)
    shard, (chunk, _) = Shard(replay_settings(), rng), Writer(rng, 2).chunk(2)
    given = [weakref.ref(array) for array in vars(chunk).values() if isinstance(array, np.ndarray)]
    shard.insert(chunk)
    del chunk
    gc.collect()
    assert [reference() for reference in given] == [None] * 6


def test_a_chunk_sent_twice_is_stored_once():
    rng = np.random.default_rng(0)
    shard, (chunk, _) = Shard(replay_settings(), rng), Writer(rng, 2).chunk(2)
    shard.insert(chunk)
    once = shard.status()
    shard.insert(chunk)
    assert shard.status() == once
    assert once.size == once.steps == chunk.steps


def test_priorities_and_the_random_stream_come_back(tmp_path):
    rng, settings = np.random.default_rng(0), replay_settings(capacity=128)
    shard, writer = Shard(settings, np.random.default_rng(1), Journal(tmp_path, 16)), Writer(rng, 2)
    for _ in range(7):
        shard.insert(writer.chunk(3)[0])
        shard.update_priorities(shard.sample(30).ids, rng.normal(size=30))
    again = Shard(settings, np.random.default_rng(2), Journal(tmp_path, 16))
    again.set_state(shard.get_state())
    assert again.status() == pytest.approx(shard.status())
    np.testing.assert_array_equal(again.sample(50).ids, shard.sample(50).ids)
