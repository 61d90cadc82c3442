import numpy as np
import pytest
from helpers import world_settings

from reverie.actors.rollouts import collect
from reverie.environments.car_racing import CarRacing
from reverie.evolution import fleet
from reverie.evolution.fleet import Fleet
from reverie.evolution.search import Search
from reverie.evolution.strategy import Strategy
from reverie.experiment import checkpoints, rollouts
from reverie.models.drivers import WorldAgent, WorldModel
from reverie.models.weights import to_arrays


def one_at_a_time(settings, model, parameters, seed):
    networks = {name: to_arrays(net.state_dict()) for name in ("vision", "memory") if (net := getattr(model, name))}
    agent, env = (
        WorldAgent(settings, networks | {"basis": model.basis._asdict(), "controller": parameters}),
        CarRacing(),
    )
    (frame, _), score, actions = env.reset(seed=seed), 0, []
    agent.reset(seed)
    for _ in range(settings.environment.max_steps):
        actions.append(agent.act(frame))
        frame, reward, *_ = env.step(actions[-1])
        score += reward
    return score, actions[:: settings.environment.action_repeat]


@pytest.mark.parametrize("preset", ["default", "paper", "v-hidden"])
def test_batched_fitness_equals_one_at_a_time_fitness(preset, monkeypatch):
    monkeypatch.setattr(fleet, "SEATS", 3)
    settings, rng = world_settings(preset, environment={"max_steps": 80}), np.random.default_rng(0)
    model, cars = WorldModel(settings), Fleet(settings)
    parameters, seeds = rng.normal(0, 0.1, (5, settings.parameter_count)), np.array([1, 1, 2, 3, 2])
    scores, actions = zip(
        *map(lambda p, seed: one_at_a_time(settings, model, p, seed), parameters, seeds.tolist(), strict=True),
        strict=True,
    )
    batched = cars.score(model, parameters, seeds, None)
    assert (batched.scores, batched.steps) == (pytest.approx(scores), 400)
    assert len(set(scores)) > 2
    made = list(cars.drive(model, parameters, seeds, None))
    np.testing.assert_allclose([[one.action for one in made if one.episode == i] for i in range(5)], actions, atol=1e-3)


def test_a_stalled_car_is_stopped_with_the_score_that_it_would_have_got():
    settings = world_settings()
    parked = np.zeros((1, settings.parameter_count))
    parked[0, -3:] = 0, -9, 9
    arguments = WorldModel(settings), parked, np.array([0])
    stopped, whole = (Fleet(settings).score(*arguments, stall_steps) for stall_steps in (30, None))
    assert stopped.steps < 40 < whole.steps == 1000
    assert stopped.scores == pytest.approx(whole.scores)


def test_rollouts_keep_each_picture_with_its_action():
    settings, rng = world_settings(environment={"max_steps": 60}, collect={"noise": 0}), np.random.default_rng(0)
    cars, model = Fleet(settings), WorldModel(settings)
    shard, scores = collect(settings, cars, (model, rng.normal(0, 0.3, settings.parameter_count)), 3, rng)
    side, rows = settings.picture.side, np.arange(shard["lengths"].sum())
    pictures = rollouts.pictures(shard, rows, side)
    assert shard["pictures"].nbytes < pictures.nbytes / 2
    np.testing.assert_array_equal(rollouts.pictures(shard, rows[::-7], side), pictures[::-7])
    assert [reward.sum() for (reward,) in rollouts.episodes([shard], "reward")] == pytest.approx(
        scores.scores, abs=1e-3
    )
    np.testing.assert_allclose(np.tanh(shard["first_layer"][:, 0]), shard["action"][:, 0], atol=1e-6)


class Bowl:
    """A fitness with its top at all ones, whose noise is new for each episode."""

    def __init__(self, noise=0.0):
        self.noise, self.calls = noise, []

    def __call__(self, parameters, tracks):
        self.calls.append((parameters, tracks))
        noise = np.random.default_rng(tracks).normal(size=len(tracks))
        return self.noise * noise - np.square((parameters - 1) * np.arange(1, parameters.shape[1] + 1)).sum(axis=1)


def run(search, fitness, generations):
    return [search.generation(fitness, np.random.default_rng(search.generations)) for _ in range(generations)]


def new_search(size=6, **changes):
    return Search(
        world_settings(
            evolution={"population": 16, "sigma": 0.3, "least_tracks": 2, "most_tracks": 4} | changes
        ).evolution,
        np.zeros(size),
    )


def test_candidates_share_tracks_and_only_the_better_half_drives_the_second_heat():
    search, bowl = new_search(least_tracks=4), Bowl()
    run(search, bowl, 1)
    (everyone, first), (better, second) = bowl.calls
    assert (first.reshape(16, 2) == first[:2]).all()
    assert (second.reshape(8, 2) == second[:2]).all()
    assert not set(first) & set(second)
    assert bowl(better, second).min() >= np.median(bowl(everyone, first))


def test_the_mean_climbs_and_tracks_grow_only_when_noise_hides_the_gaps():
    clear, noisy = new_search(step="rank", averaging=8), new_search(step="rank", averaging=8)
    assert {figures["tracks"] for figures in run(clear, Bowl(), 100)} == {2}
    tracks = [figures["tracks"] for figures in run(noisy, Bowl(noise=1), 150)]
    assert tracks[10] == 2 < 4 <= tracks[-1]
    np.testing.assert_allclose(clear.average, 1, atol=0.01)
    np.testing.assert_allclose(noisy.average, 1, atol=0.3)


def test_by_score_candidates_are_mirrored_and_narrow_and_one_track_grows_to_two():
    search, bowl = new_search(least_tracks=1, most_tracks=2), Bowl(noise=30)
    figures = run(search, bowl, 600)
    candidates, tracks = bowl.calls[0]
    np.testing.assert_allclose(candidates[0::2], -candidates[1::2])
    assert (len(set(tracks)), len(np.unique(candidates, axis=0))) == (1, 16)
    assert [figures[i]["tracks"] for i in (0, 8, 9, 10, 598)] == [1, 1, 2, 1, 2]
    assert search.strategy.get_state()["cma"]["sigma"] == pytest.approx(0.3 / 2)
    np.testing.assert_allclose(search.average[2:], 1, atol=0.3)


def test_tracks_that_trouble_the_candidates_come_round_again():
    driven = []

    def fitness(parameters, tracks):
        driven.append(tracks[0])
        return np.where(tracks % 10, 1, 100) * np.tanh(np.arange(len(parameters)) % 2)

    run(new_search(least_tracks=1, most_tracks=1), fitness, 300)
    repeats = np.array([track for i, track in enumerate(driven) if track in driven[:i]])
    assert 70 < len(repeats) < 130
    assert np.mean(repeats % 10 == 0) > 0.8


def test_a_step_by_score_gives_up_more_speed_to_avoid_crashes_than_a_step_by_rank():
    def crash_chance(speed):
        return (1 + np.tanh(speed - 2)) / 2

    def race(parameters, tracks):
        rng, speed = np.random.default_rng(tracks), parameters[:, 0]
        return rng.normal(10 * speed.clip(max=4), 5) - 400 * (rng.random(len(tracks)) < crash_chance(speed))

    chances = {}
    for step in ("rank", "score"):
        search = new_search(step=step, most_tracks=2)
        run(search, race, 150)
        chances[step] = crash_chance(search.average[0])
    assert 0.02 < chances["score"] < chances["rank"] / 2  # both start at 0.018


@pytest.mark.parametrize(
    ("size", "generations", "step"), [(6, 0, "rank"), (6, 30, "rank"), (400, 7, "rank"), (6, 30, "score")]
)
def test_a_saved_search_asks_for_the_same_populations(tmp_path, size, generations, step):
    search, again, bowls = new_search(size, step=step), new_search(size, step=step), (Bowl(1), Bowl(1))
    run(search, Bowl(1), generations)
    checkpoints.save(tmp_path / "state", search.get_state())
    again.set_state(checkpoints.load(tmp_path / "state"))
    for one, bowl in zip((search, again), bowls, strict=True):
        run(one, bowl, 12)
    np.testing.assert_equal(*(bowl.calls[0] for bowl in bowls))
    for unbroken, restored in zip(*(bowl.calls for bowl in bowls), strict=True):  # later ones, to within rounding
        np.testing.assert_allclose(restored[0], unbroken[0], atol=1e-7)
        np.testing.assert_equal(restored[1], unbroken[1])
    np.testing.assert_allclose(again.average, search.average, atol=1e-7)


def test_flat_fitness_does_not_stop_it_and_numpys_global_generator_is_left_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before = np.random.get_state()  # noqa: NPY002 (the generator under test)
    figures = run(new_search(), lambda _, tracks: np.zeros(len(tracks)), 40)
    assert 0 < figures[-1]["sigma"] < 10
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    assert (capsys.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])


def test_the_spread_does_not_run_away_along_a_slope_that_a_steered_mean_declines_to_climb():
    strategy, rng = Strategy(np.zeros(99), 0.06, 32, by_rank=False), np.random.default_rng(0)
    for _ in range(300):
        strategy.tell(np.argsort(-strategy.ask(rng)[:, 0]), np.zeros(32))
    assert strategy.ask(rng)[:, 0].std() < 2 * 0.06
