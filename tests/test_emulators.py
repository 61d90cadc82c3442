import numpy as np
import pytest
from helpers import make_settings

from reverie.environments.emulators import Emulators
from reverie.environments.games import find_game, roms
from reverie.environments.wrapped import make_env


def emulator(settings, seed=0):
    return Emulators(settings.game, settings.environment, np.array([seed]))


@pytest.mark.parametrize(
    ("preset", "game"), [("default", "pong"), ("default", "breakout"), ("nips2013", "space_invaders")]
)
def test_a_whole_game_looks_and_scores_as_in_gymnasiums_wrappers(preset, game):
    settings = make_settings(preset, game, environment={"noop_max": 0})
    ours, theirs = emulator(settings), make_env(game, settings.environment)
    stack, _ = theirs.reset(seed=0)
    rng, rewards = np.random.default_rng(0), []
    while not ours.last[0]:
        assert abs(ours.stacks[0].astype(int) - stack).max() <= 1
        action = rng.integers(ours.action_count, size=1)
        outcome = ours.step(action)
        stack, reward, terminated, _, _ = theirs.step(action[0])
        assert (outcome.reward[0], outcome.game_over[0]) == (reward, terminated)
        rewards.append(reward)
    assert len(rewards) > 100
    assert game != "space_invaders" or max(rewards) > 1  # not clipped


@pytest.mark.parametrize(
    ("preset", "game", "skip", "sticky"),
    [
        ("default", "pong", 4, 0),
        ("default", "ALE/Pong-v5", 4, 0.25),
        ("default", "PongNoFrameskip-v4", 4, 0),
        ("nips2013", "pong", 4, 0),
        ("nips2013", "Space Invaders", 3, 0),
        ("nature2015", "Space Invaders", 4, 0),
    ],
)
def test_frames_per_step_and_sticky_actions(preset, game, skip, sticky):
    settings = make_settings(preset, game)
    ours, theirs = emulator(settings), make_env(settings.game, settings.environment)
    theirs.reset(seed=0)
    ale = theirs.unwrapped.ale
    before = np.array([ours.info["episode_frame_number"][0], ale.getEpisodeFrameNumber()])
    for _ in range(10):
        ours.step(np.zeros(1, int))
        theirs.step(0)
    assert ([ours.info["episode_frame_number"][0], ale.getEpisodeFrameNumber()] - before).tolist() == [10 * skip] * 2
    assert settings.environment.sticky == ale.getFloat("repeat_action_probability") == sticky


@pytest.mark.parametrize(("game", "same"), [("pong", True), ("ALE/Pong-v5", False)])
def test_only_sticky_actions_make_two_seeds_differ(game, same):
    settings = make_settings(game=game, environment={"noop_max": 0})
    pair, differed = Emulators(settings.game, settings.environment, np.array([1, 2])), False
    for action in np.random.default_rng(0).integers(6, size=100):
        pair.step(np.full(2, action))
        differed |= (pair.stacks[0] != pair.stacks[1]).any()
    assert differed != same


def test_fire_is_not_pressed_for_the_agent():
    ours = emulator(make_settings(game="breakout"))
    assert not any(ours.step(np.zeros(1, int)).life_lost[0] for _ in range(200))  # the ball is never served


@pytest.mark.parametrize(("text", "rom"), [("PONG", "pong"), ("Q*bert", "qbert"), ("Space Invaders", "space_invaders")])
def test_names_in_any_spelling(text, rom):
    assert find_game(text).name == rom


def test_every_registered_game_steps():
    protocol = make_settings().environment
    assert len(roms()) > 100
    for rom in roms():
        ours = Emulators(rom, protocol, np.array([0]))
        ours.step(np.array([ours.action_count - 1]))
        assert ours.stacks.shape == (1, 4, 84, 84), rom
