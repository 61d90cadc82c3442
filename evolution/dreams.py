"""The fitness of candidates inside M. No real game is played here."""

import copy

import numpy as np
import torch
from torch import Tensor

from reverie.experiment.scores import Aim, Scores
from reverie.models import controller
from reverie.models.cuda_graphs import Replayed
from reverie.models.dream import Dream, Noise
from reverie.models.drivers import WorldModel

CPU_BATCH = 1024  # dreams; more leave the processor's cache
EXCESS_WORTH = 0.1  # of reward beyond `dream.enough`: a faster lap only ends a little sooner


class Dreams:
    def __init__(self, model: WorldModel, starts: dict[str, np.ndarray], device: torch.device) -> None:
        """`starts` has the z, h and c of real states, a row for each."""
        assert model.memory
        self._settings, self._device = model.settings, device
        self._basis = [torch.tensor(part, device=device) for part in model.basis]
        self._memory = copy.deepcopy(model.memory).to(device)
        self._starts = [torch.tensor(starts[name], device=device) for name in "zhc"]
        self._scale = model.settings.environment.decisions / model.settings.dream.decisions  # dreams to an episode
        self._replayed = Replayed(self._returns, device)

    def track(self, seed: int) -> tuple[list[Tensor], Noise]:
        """What a seed stands for: some starts, each [rollouts, ...], and noise [decisions, rollouts, latents]."""
        dream, rng = self._settings.dream, np.random.default_rng(seed)
        rows = torch.as_tensor(rng.integers(len(self._starts[0]), size=dream.rollouts), device=self._device)
        noise = Noise.draw(rng, dream.decisions, dream.rollouts, self._settings.vision.latents, device=self._device)
        return [part[rows] for part in self._starts], noise

    def returns(self, parameters: np.ndarray, starts: list[Tensor], noise: Noise, aim: Aim) -> Tensor:
        """[candidates, rollouts]. Each reward counts by the chance that the episode has not ended before it."""
        return self._replayed(aim, torch.tensor(parameters, dtype=starts[0].dtype), *noise, *starts)[0]

    @torch.inference_mode()
    def _returns(self, aim: Aim, parameters: Tensor, uniforms: Tensor, normals: Tensor, *starts: Tensor) -> tuple:
        settings, count = self._settings, len(parameters)
        controllers = controller.Controllers(settings, self._basis, parameters)
        dream = Dream(self._memory, settings.dream.temperature, *(part.expand(count, -1, -1) for part in starts))
        total, alive = torch.zeros_like(dream.z[..., 0]), torch.ones_like(dream.z[..., 0])
        for uniform, normal in zip(uniforms, normals, strict=True):
            dream.step(controller.to_action(controllers(dream.features)[0], settings.spaces), Noise(uniform, normal))
            reward, end_logit, _ = self._memory.outcome(dream.h)
            total += alive * (reward + aim.curiosity * dream.surprise() if aim.curiosity else reward)
            alive *= (-end_logit).sigmoid()
        if aim.enough is not None:
            total -= (1 - EXCESS_WORTH) * (total - aim.enough / self._scale).relu()
        return (total - aim.end_penalty * (1 - alive),)

    def score(self, parameters: np.ndarray, seeds: np.ndarray, aim: Aim) -> Scores:
        """Score i is the mean return of parameters[i] on the track of seeds[i], scaled to a whole episode's length."""
        dream, scores = self._settings.dream, np.empty(len(seeds))
        together = max(1, CPU_BATCH // dream.rollouts) if self._device.type == "cpu" else len(seeds)
        for seed in np.unique(seeds):
            track, rows = self.track(seed), np.flatnonzero(seeds == seed)
            for batch in np.split(rows, range(together, len(rows), together)):
                scores[batch] = self.returns(parameters[batch], *track, aim).mean(dim=1).cpu().numpy()
        steps = len(seeds) * dream.rollouts * dream.decisions
        return Scores((scores * self._scale).tolist(), steps, f"dreams at temperature {dream.temperature:g}")
