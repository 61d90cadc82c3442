"""One update with a network or a loss of the user's own, so that a mistake in it is found before Ray starts."""

import numpy as np
import torch

from reverie.environments.batches import random_states
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import UsageError
from reverie.learner.dqn import DQN, losses
from reverie.learner.paths import example_batch
from reverie.models.pixels import shrink
from reverie.models.q_network import QNetwork

BATCH = 3


def check(settings: DQNSettings) -> None:
    states, actions = random_states(settings.game, settings.environment, np.random.default_rng(0), BATCH)
    states, name = shrink(states, settings.network), settings.network.own
    try:
        with torch.random.fork_rng(devices=[]):
            network = QNetwork(settings.network, actions)
            if (shape := tuple(network(torch.from_numpy(states)).shape)) != (BATCH, actions):
                raise UsageError(f"{name} gave Q-values of shape {shape} for {BATCH} states and {actions} actions")
            name = settings.learner.loss
            if losses(torch.zeros(BATCH), torch.ones(BATCH), name).shape != (BATCH,):
                raise UsageError(f"{name} must return one loss for each transition, not their mean")
            name = " with ".join(filter(None, (settings.network.own, name)))
            dqn = DQN(network, settings.learner)
            dqn.update(dqn.prepare(example_batch(states, BATCH, actions)))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{name} failed: {type(error).__name__}: {error}") from error
