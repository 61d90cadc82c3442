import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import world_settings

from reverie.environments import raster
from reverie.environments.views import picture


def pair(**options):
    return [gymnasium.make(name, **options) for name in ("reverie/CarRacing-v3", "CarRacing-v3")]


@pytest.mark.parametrize("options", [{}, {"domain_randomize": True}, {"continuous": False}])
def test_rewards_are_gymnasiums_and_frames_nearly_so(options):
    envs, rng = pair(max_episode_steps=130, **options), np.random.default_rng(0)
    for seed in (0, None):
        frames, over = [[env.reset(seed=seed)[0] for env in envs]], False
        while not over:
            if len(frames) % 10 == 1:
                action = np.float32([rng.normal(0, 0.3), rng.random(), 0]).clip(-1, 1)
                action = action if options.get("continuous", True) else rng.choice([1, 2, 3, 3, 3])
            ours, theirs = (env.step(action) for env in envs)
            assert ours[1:] == theirs[1:]
            frames.append([ours[0], theirs[0]])
            over = ours[3]
        errors = abs(np.diff(np.array(frames, int), axis=1))[:, 0]
        assert errors.mean(axis=(1, 2, 3)).max() < 1  # in every frame, the opening zoom's too
        assert errors[50:, 66:78, 45:51].mean() < 5  # the car
        assert errors[:, 84:].mean() < 0.3  # the gauges and the score


def test_the_edge_of_the_field_ends_the_game_in_both():
    envs = pair()
    for env in envs:
        env.reset(seed=0)
        car = env.unwrapped.car
        shift = -car.hull.position + (328, 0)
        for body in (car.hull, *car.wheels):
            body.position, body.linearVelocity = body.position + shift, (60, 0)
    for _ in range(20):
        ours, theirs = (env.step(np.zeros(3, np.float32)) for env in envs)
        assert ours[1:] == theirs[1:]
        assert abs(ours[0].astype(int) - theirs[0]).mean() < 1
    assert ours[1:3] == (-100, True)


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_gymnasiums_checker_passes_with_no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")  # the checker also opens the window of render_mode human
    check_env(gymnasium.make("reverie/CarRacing-v3").unwrapped)
    large = []
    for env in pair(render_mode="rgb_array"):
        env.reset(seed=0)
        large.append(env.render())
    np.testing.assert_array_equal(*large)


@pytest.mark.parametrize("seed", range(10))
def test_coverage_equals_that_of_a_fine_grid(seed):
    rng, canvas = np.random.default_rng(seed), raster.new_canvas(12)
    corners = rng.uniform(-4, 16, (3, 2))
    raster.fill(canvas, corners, (1.0, 0.0, 0.0, 1.0))
    raster.paint(canvas)
    y, x = (np.mgrid[:600, :600] + 0.5) / 50
    sides = [
        (b[0] - a[0]) * (y - a[1]) > (b[1] - a[1]) * (x - a[0])
        for a, b in zip(corners, np.roll(corners, 1, 0), strict=True)
    ]
    inside = np.all(sides, axis=0) | ~np.any(sides, axis=0)
    np.testing.assert_allclose(canvas.picture[0], inside.reshape(12, 50, 12, 50).mean(axis=(1, 3)), atol=0.01)
    assert not canvas.layer.any()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_running_score_never_reaches_v(preset):
    env = gymnasium.make("reverie/CarRacing-v3").unwrapped
    env.reset(seed=0)
    frames = []
    for env.reward in (-100, 1000):
        frames.append(env._render("state_pixels"))
    assert (frames[0] != frames[1]).any()
    np.testing.assert_array_equal(*(picture(frame, world_settings(preset)) for frame in frames))
