"""Plays an exported agent beside `reverie.load`."""

import numpy as np
import onnxruntime

import reverie


def episode(agent, seed=0):
    """Each observation, with the agent's action."""
    with agent.make_env() as env:
        (observation, _), is_over = env.reset(seed=seed), False
        agent.reset()
        while not is_over:
            action = agent.act(observation)
            yield observation, action
            observation, _, terminated, truncated, _ = env.step(action)
            is_over = terminated or truncated


def assert_onnx_acts_the_same(run, path):
    session = onnxruntime.InferenceSession(reverie.export(run, format="onnx", out=path))
    if len(session.get_inputs()) == 1:
        agent = reverie.load(run, epsilon=0)
        observations, actions = zip(*episode(agent), strict=True)
        chosen, q = session.run(["action", "q_values"], {"observation": np.array(observations)})
        np.testing.assert_allclose(q, [agent.q_values(one) for one in observations], atol=1e-3)
        assert tuple(chosen) == actions
        return
    state = np.zeros(session.get_inputs()[1].shape, np.float32)
    for frame, expected in episode(reverie.load(run)):
        action, state = session.run(["action", "next_state"], {"frame": frame, "state": state})
        np.testing.assert_allclose(action, expected, atol=1e-4)
