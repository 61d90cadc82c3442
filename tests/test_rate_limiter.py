import threading
import time

import pytest

from reverie.replay_server.rate_limiter import RateLimiter


@pytest.mark.parametrize("slow", ["actors", "learner"])
@pytest.mark.parametrize("ratio", [0.75, 8])
def test_samples_per_insert_hold_whichever_side_is_slower(slow, ratio):
    limiter = RateLimiter(ratio, warmup_steps=100, lead_steps=64, step_limit=2_000)

    def act():
        while limiter.begin_insert(20) is not None:
            time.sleep(0.001 * (slow == "actors"))
            limiter.end_insert(20, 20)

    actors = [threading.Thread(target=act, daemon=True) for _ in range(3)]
    for actor in actors:
        actor.start()
    leads = []
    while limiter.take_batches(32, 2):
        leads.append(limiter.inserted - 100 - limiter.sampled / ratio)
        time.sleep(0.001 * (slow == "learner"))
    for actor in actors:
        actor.join(10)
    assert 0 <= min(leads) <= max(leads) < 64 + 20
    assert (limiter.inserted, limiter.sampled) == (2_000, 1_900 * ratio // 32 * 32)


def test_a_wait_says_what_it_waits_for():
    limiter = RateLimiter(1, warmup_steps=100, lead_steps=50)
    reasons = []
    for steps in (40, 70, 100):
        limiter.begin_insert(steps)
        limiter.end_insert(steps, steps)
        reasons.append(limiter.waiting(32).reason)
    assert reasons == [
        "the learner waits for 60 more warm-up steps",
        "the learner waits for the actors' steps",
        "the actors wait for the learner's updates",
    ]
