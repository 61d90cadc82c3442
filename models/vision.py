"""V: a variational autoencoder that turns a picture into z."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from reverie.experiment.world_settings import WorldSettings

LOG_VARIANCE_RANGE = -12, 4
CENTRED_GAIN = 6  # brings the differences from the mean picture to about unit size


class _Expand(nn.ConvTranspose2d):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if input.shape[2] > 1:
            return super().forward(input)
        # From a single pixel this is a matrix product, which is several times faster.
        weight = self.weight.permute(0, 2, 3, 1)
        product = (input.flatten(1) @ weight.flatten(1)).view(-1, *weight.shape[1:])
        return (product + self.get_parameter("bias")).permute(0, 3, 1, 2)


class Vision(nn.Module):
    mean_picture: Tensor

    def __init__(self, settings: WorldSettings) -> None:
        super().__init__()
        vision, side = settings.vision, settings.picture.side
        self._centred = vision.centred
        self.register_buffer("mean_picture", torch.full((side, side, 3), 0.5))
        self.encoder = nn.ModuleList(nn.Conv2d(*widths, 4, 2) for widths in pairwise([3, *vision.channels]))
        self.posterior = nn.Linear(vision.channels[-1] * settings.encoded_side**2, 2 * vision.latents)
        self.dense = nn.Linear(vision.latents, vision.decoder_channels[0])
        layers = zip(pairwise([*vision.decoder_channels, 3]), vision.decoder_kernels, strict=True)
        self.decoder = nn.ModuleList(_Expand(*widths, kernel, 2) for widths, kernel in layers)
        self.to(memory_format=torch.channels_last)

    def encode(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, side, side, 3] uint8 to the mean and the log variance of z, each [batch, latents]."""
        x = pictures.float().div_(255)
        x = (x.sub_(self.mean_picture).mul_(CENTRED_GAIN) if self._centred else x).permute(0, 3, 1, 2)
        for conv in self.encoder:
            x = conv(x).relu_()
        mean, log_variance = self.posterior(x.permute(0, 2, 3, 1).flatten(1)).chunk(2, dim=1)
        return mean, log_variance.clamp(*LOG_VARIANCE_RANGE)

    def decode(self, z: Tensor) -> Tensor:
        """[batch, latents] to [batch, side, side, 3], from 0 to 1."""
        x = self.dense(z)[:, :, None, None]
        for i, layer in enumerate(self.decoder):
            x = layer(x.relu() if i else x)
        x = x.permute(0, 2, 3, 1)
        return (x + self.mean_picture.logit(0.02) if self._centred else x).sigmoid()

    def pictures(self, z: Tensor) -> np.ndarray:
        """The same as bytes."""
        return (self.decode(z) * 255).round().byte().numpy()


def draw_z(mean: Tensor, log_variance: Tensor, noise: Tensor) -> Tensor:
    """z = mean + sigma * noise, for standard normal noise."""
    return mean + (log_variance / 2).exp() * noise


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, I)), in nats."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=-1) / 2  # [batch]
