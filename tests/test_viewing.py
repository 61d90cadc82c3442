"""Reports, videos and exports of real runs."""

import base64
import json
import shutil

import av
import numpy as np
import pygame
import pytest
import torch
from exported import assert_onnx_acts_the_same, episode
from helpers import world_settings
from PIL import Image
from playwright.sync_api import sync_playwright

import reverie
from reverie.cli import main
from reverie.environments import views
from reverie.learner.world import WorldLearner
from reverie.models.dream_env import DreamEnv
from reverie.models.drivers import WorldAgent
from reverie.reporting import comparison, dqn_report, reference_curves
from reverie.reporting.onnx_export import WorldStep
from reverie.reporting.record import Record

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def variant(run, name, old, new):
    copy = reverie.Run(shutil.copytree(run.path, run.path.with_name(name)))
    copy.config_path.write_text(copy.config_path.read_text().replace(old, new))
    return copy


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_report_opens_offline_at_any_width_and_names_stay_text(finished_run, world_run, tmp_path):
    named = variant(finished_run, "<script>", "preset: default", r"preset: <img src=x onerror=alert(1)>$\x$")
    with named.metrics_path.open("a") as metrics:
        metrics.write('{"event": "tra')  # as a live run's may end
    assert main(["report", *map(str, (finished_run.path, named.path, world_run.path)), f"--out={tmp_path}/r.html"]) == 0
    seen = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_BROWSER).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: seen.append(what))
        page.on("request", lambda request: seen.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert page.locator("h2").all_inner_texts() == ["Side by side", "copied run", "<script>", "copied world"]
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        text = page.inner_text("body")
        for width in (1400, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert seen == [(tmp_path / "r.html").as_uri()]
    for words in (
        "Mean max Q",
        "at the peak",
        "DQN 2013",
        "Where the time went",
        "what V makes",
        "M's prediction",
        "of z",
    ):
        assert words in text
    assert str(tmp_path) not in text


def test_runs_are_grouped_by_what_differs_but_their_seed(finished_run):
    runs = [
        finished_run,
        variant(finished_run, "b", "seed: 0", "seed: 1"),
        variant(finished_run, "c", "n_step: 5", "n_step: 3"),
    ]
    records = list(map(Record, runs))
    records[0].status.best_score, records[1].status.best_score = 10, 12
    first, second = comparison.table(records).rows
    assert (first["settings"], first["seeds"], first["score"]) == ("replay.n_step=5", "0, 1", "11.0 ± 12.7")
    assert (second["settings"], second["seeds"]) == ("replay.n_step=3", "0")


def test_a_report_draws_the_benchmark_curves_of_its_own_task_alone(finished_run, tmp_path, monkeypatch):
    record, folder = Record(finished_run), tmp_path / "curves"
    record.events["train"] = [{"steps": i, "minutes": i / 10, "recent_score": i or None} for i in range(121)]
    folder.mkdir()
    monkeypatch.setattr(reference_curves, "FOLDER", folder)
    (folder / "pong.json").write_text(json.dumps(reference_curves.curve(record)))
    [line] = reference_curves.lines(record, "steps")
    assert line.x == line.y == [i + 1.5 for i in range(0, 120, 2)]
    assert not reference_curves.lines(Record(variant(finished_run, "sticky", "sticky: 0.0", "sticky: 0.25")), "steps")
    assert line.label in base64.b64decode(dqn_report.curves(record)[0].source.split(",")[1]).decode()

    record.events["train"] = []  # no game has ended
    assert reference_curves.curve(record)["score"] == []


def test_a_run_with_no_agent_yet_has_a_report(finished_run):
    shutil.rmtree(finished_run.path / "checkpoints")
    finished_run.metrics_path.unlink()
    assert "left out" in reverie.report(finished_run).read_text()


def test_watch(finished_run, world_run, tmp_path):
    assert main(["watch", str(finished_run.path), "--frames=40"]) == 0
    with av.open(finished_run.path / "watch.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    assert len(frames) == 40
    assert np.abs(frames[0].astype(int) - frames[-1]).max() > 100
    assert Image.open(reverie.watch(world_run, out=tmp_path / "car.gif")).n_frames == 30


def test_the_keyboard_drives_the_dream_and_changes_its_temperature(world_run, monkeypatch):
    def press(key, kind=pygame.KEYDOWN):
        return pygame.event.Event(kind, key=key)

    script = [[press(pygame.K_UP), press(pygame.K_LEFT)], [press(pygame.K_LEFT, pygame.KEYUP), press(pygame.K_EQUALS)]]
    events, steps, step = iter([*script, [press(pygame.K_ESCAPE)]]), [], DreamEnv.step
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.event, "get", lambda: next(events))
    monkeypatch.setattr(DreamEnv, "step", lambda env, a: steps.append((*a, env.temperature)) or step(env, a))
    assert main(["dream", str(world_run.path), "--play", "--temperature=2"]) == 0
    assert steps == [(-1, 1, 0, 2), (0, 1, 0, 2.3)]


def test_onnx_chooses_the_same_actions_over_whole_episodes(finished_run, world_run, tmp_path):
    assert_onnx_acts_the_same(finished_run, tmp_path / "pong.onnx")
    assert_onnx_acts_the_same(world_run, tmp_path / "car.onnx")
    assert b"reverie/models" not in (tmp_path / "car.onnx").read_bytes()


@pytest.mark.parametrize("preset", ["paper", "v-hidden"])
def test_the_exported_step_of_the_other_presets(preset):
    settings, rng, learner = world_settings(preset), np.random.default_rng(0), WorldLearner()
    learner.start(settings, 1, {})
    latents = {
        "mean": rng.normal(size=(50, settings.vision.latents)),
        "action": rng.random((50, 3)),
        "lengths": np.array([50]),
    }
    weights = learner.policy([latents], None, rng) | {"controller": rng.normal(0, 0.2, settings.parameter_count)}
    agent = WorldAgent(settings, weights)
    step, frames = WorldStep(agent), rng.integers(256, size=(7, 96, 96, 3), dtype=np.uint8)
    state, noise = torch.zeros(sum(step.sizes)), np.random.default_rng([5, 1])
    agent.reset(5)
    for frame in frames:
        np.testing.assert_array_equal(step._picture(torch.tensor(frame)), views.picture(frame, settings))
        drawn = [
            torch.tensor(noise.standard_normal(settings.vision.latents, np.float32))
        ] * settings.controller.sample_z
        action, state = step(torch.tensor(frame), state, *drawn)
        np.testing.assert_allclose(action, agent.act(frame), atol=1e-4)


def test_rllib_chooses_the_same_actions_over_a_whole_episode(finished_run, tmp_path):
    from ray.rllib.core.rl_module import RLModule

    assert main(["export", str(finished_run.path), "--format=rllib", f"--out={tmp_path / 'module'}"]) == 0
    observations, actions = zip(*episode(reverie.load(finished_run, epsilon=0)), strict=True)
    module = RLModule.from_checkpoint(tmp_path / "module")
    assert tuple(module.forward_inference({"obs": torch.tensor(np.array(observations))})["actions"].tolist()) == actions
    with pytest.raises(reverie.UsageError, match="is taken"):
        reverie.export(finished_run, format="rllib", out=finished_run)
