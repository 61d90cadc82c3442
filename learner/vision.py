"""V's loss, its figures on held-out pictures, and the encoding of rollouts."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from reverie.environments.views import FRAME_SHAPE, PANEL_ROW
from reverie.experiment import rollouts
from reverie.experiment.rollouts import Shard
from reverie.experiment.world_settings import WorldSettings
from reverie.learner.trainer import Batch, Trainer
from reverie.models.vision import Vision, draw_z, kl_divergence

CHECKED_PICTURES = 512
ENCODING_BATCH = 128


class VisionLearner:
    def __init__(self, settings: WorldSettings, device: torch.device) -> None:
        self._settings, self._device, side = settings, device, settings.picture.side
        self.network = Vision(settings).to(device)
        self.trainer = Trainer("vision", self.network, settings.vision.learning_rate, self.loss)
        self._row_weights = torch.ones(side, device=device)
        if settings.picture.gauges:
            self._row_weights[round(side * PANEL_ROW / FRAME_SHAPE[0]) :] = settings.vision.gauge_weight

    def _pictures(self, shard: Shard, rows: np.ndarray) -> Tensor:
        pictures = torch.from_numpy(rollouts.pictures(shard, rows, self._settings.picture.side))
        return pictures.to(self._device, non_blocking=True)

    def _spread(self, shard: Shard) -> Tensor:
        count = len(shard["action"])
        return self._pictures(shard, np.linspace(0, count - 1, min(count, CHECKED_PICTURES)).astype(int))

    def _error(self, decoded: Tensor, pictures: Tensor) -> Tensor:
        """The summed squared error of each picture."""
        return (decoded - pictures / 255).square().flatten(2).sum(dim=2) @ self._row_weights  # [batch]

    def loss(self, pictures: Tensor, noise: Tensor) -> Tensor:
        mean, log_variance = self.network.encode(pictures)
        error = self._error(self.network.decode(draw_z(mean, log_variance, noise)), pictures)
        return (error + kl_divergence(mean, log_variance).clamp(min=self._settings.vision.kl_floor)).mean()

    def centre_on(self, shards: list[Shard]) -> None:
        self.network.mean_picture.copy_(torch.cat([self._spread(shard) for shard in shards]).float().mean(dim=0) / 255)

    def batches(self, shards: list[Shard], updates: int, rng: np.random.Generator) -> Iterator[Batch]:
        vision = self._settings.vision
        pool = {key: np.concatenate([shard[key] for shard in shards]) for key in ("pictures", "picture_bytes")}
        for _ in range(updates):
            pictures = self._pictures(pool, rng.integers(len(pool["picture_bytes"]), size=vision.batch_size))
            noise = torch.from_numpy(rng.standard_normal((vision.batch_size, vision.latents), np.float32))
            yield pictures, noise

    @torch.no_grad()
    def check(self, held_out: Shard) -> dict[str, float]:
        pictures = self._spread(held_out)
        mean, log_variance = self.network.encode(pictures)
        figures = {
            "error": self._error(self.network.decode(mean), pictures),
            "mean_picture_error": self._error(pictures.float().mean(dim=0) / 255, pictures),
            "kl": kl_divergence(mean, log_variance),
        }
        return {name: float(values.mean()) for name, values in figures.items()}

    @torch.no_grad()
    def encode(self, shard: Shard) -> Shard:
        rows = np.arange(len(shard["action"]))
        batches = np.split(rows, rows[ENCODING_BATCH::ENCODING_BATCH])
        parts = zip(*(self.network.encode(self._pictures(shard, batch)) for batch in batches), strict=True)
        mean, log_variance = (torch.cat(part).cpu().numpy() for part in parts)
        kept = {key: column for key, column in shard.items() if not key.startswith("picture")}
        return kept | {"mean": mean, "log_variance": log_variance}
