"""A network and a loss of your own. From this folder:

reverie train dqn CartPole-v1 --set network.own=my_idea:Network --set learner.loss=my_idea:log_cosh --until-score 475
"""

import math

from torch import nn


class Network(nn.Sequential):
    def __init__(self, observation_shape, action_count):
        width = 128
        super().__init__(
            nn.Flatten(),
            nn.Linear(math.prod(observation_shape), width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.LayerNorm(width),
            nn.ReLU(),
            nn.Linear(width, action_count),
        )


def log_cosh(q, target):
    """Squared for small errors, and linear for large ones."""
    error = q - target
    return error + nn.functional.softplus(-2 * error) - math.log(2)
