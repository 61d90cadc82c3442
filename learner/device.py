"""Where a learner runs."""

import torch

from reverie.experiment.errors import RunFailedError


def choose_device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise RunFailedError("learner.device is cuda, but PyTorch finds no CUDA device on the learner's node")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
