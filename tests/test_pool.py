"""The evolution pool on real Ray, with workers that die or freeze."""

import numpy as np
import psutil
import pytest
import ray
from helpers import world_settings

from reverie.cluster import pool, runtime
from reverie.cluster.crew import Crew
from reverie.evolution.fleet import Fleet
from reverie.learner.world import WorldLearner
from reverie.models.drivers import WorldModel


def test_another_worker_does_the_share_of_one_that_freezes_or_dies():
    settings, rng = (
        world_settings(environment={"max_steps": 60}, evolution={"workers": 2}, hung_seconds=8),
        np.random.default_rng(0),
    )
    learner = WorldLearner()
    learner.start(settings, 1, {})
    latents = {"mean": rng.normal(size=(50, settings.vision.latents)), "action": rng.random((50, 3))}
    weights = learner.policy([latents | {"lengths": np.array([50])}], None, rng)
    episodes = rng.normal(0, 0.1, (7, settings.parameter_count)), np.arange(7), None
    expected = Fleet(settings).score(WorldModel(settings, weights), *episodes)

    def check():
        scores = workers.score(*episodes)
        assert (scores.scores, scores.steps) == (pytest.approx(expected.scores), expected.steps)

    def processes():
        pids = [worker.__ray_call__.remote(lambda _: psutil.Process().pid) for worker in workers.workers]
        return [psutil.Process(pid) for pid in ray.get(pids)]

    with runtime.connect(None):
        losses = []
        workers = pool.Pool(Crew(print, 60), settings, lambda *_: None, losses.append)
        workers.set_model(weights)
        first, second = processes()
        check()
        first.suspend()
        check()
        assert first.status() == psutil.STATUS_STOPPED
        first.resume()
        second.kill()
        check()
        check()
        # With every worker frozen, only a restart can finish the work.
        for process in processes():
            process.suspend()
        check()
    assert losses[0].role == "worker-1"
    assert "no answer" in str(losses[-1])
