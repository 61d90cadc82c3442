"""Reverie's work as plain eager PyTorch would do it: stock layers and optimisers, float32, nothing fused."""

import copy

import torch
from torch import nn
from torch.distributions import Categorical, Normal

from reverie.experiment.dqn_settings import STACK
from reverie.models.controller import to_action


def dqn_update(settings, example, actions, device):
    network, learner, layers, channels = settings.network, settings.learner, [], STACK
    for conv in network.convs:
        layers += [nn.Conv2d(channels, conv.channels, conv.kernel, conv.stride), nn.ReLU()]
        channels = conv.channels
    layers += [nn.Flatten(), nn.LazyLinear(network.dense), *[nn.LayerNorm(network.dense)] * network.layer_norm]
    online = nn.Sequential(*layers, nn.ReLU(), nn.Linear(network.dense, actions)).to(device)
    online(example.stacks[0].to(device) / 255)
    target, parameters = copy.deepcopy(online), online.parameters()
    is_adam, rate = learner.optimizer == "adam", learner.learning_rate
    optimizer = torch.optim.Adam(parameters, rate) if is_adam else torch.optim.RMSprop(parameters, rate, centered=True)

    def update():
        stacks, action, reward, discount, weight = (part.to(device) for part in example)
        state, next_state = stacks / 255
        with torch.no_grad():
            next_q = target(next_state)
            best = (online(next_state) if learner.double else next_q).argmax(1, keepdim=True)
            y = reward + discount * next_q.gather(1, best)[:, 0]
        loss = (weight * (y - online(state).gather(1, action[:, None])[:, 0]).square()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return update


def training_step(network, loss, rate):
    """For V and M, whose layers are stock ones already."""
    network.to(memory_format=torch.contiguous_format)
    optimizer = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], rate)

    def update():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return update


@torch.no_grad()
def dream(model, memory, parameters, starts):
    """All the dreams as one batch, through nn.LSTM and torch.distributions. M's mixture is a joint one."""
    settings, count = model.settings, len(parameters)
    z, h, c = (part.repeat(count, 1) for part in starts)
    weights = torch.tensor(parameters).to(z).view(count, -1, settings.action_count)
    centre, axes = (torch.tensor(part).to(z) for part in model.basis)
    total, alive, rows, heat = 0, 1, torch.arange(len(z), device=z.device), settings.dream.temperature
    for _ in range(settings.dream.decisions):
        inputs = ((torch.cat([z, h], 1) - centre) @ axes).view(count, -1, axes.shape[1])
        action = to_action(inputs @ weights[:, :-1] + weights[:, -1:]).flatten(0, 1)
        _, ((h,), (c,)) = memory.lstm(torch.cat([z, action], 1)[:, None], (h[None], c[None]))
        mixture, outcome = memory.predict(h, z), memory.outcome(h)
        chosen = Categorical(logits=mixture.logits[..., 0] / heat).sample()
        z = Normal(mixture.means[rows, chosen], mixture.log_sigmas[rows, chosen].exp() * heat**0.5).sample()
        total, alive = total + alive * outcome.reward, alive * (1 - outcome.end_logit.sigmoid())
    return total.view(count, -1).mean(1).cpu()
