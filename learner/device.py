"""Where a learner runs."""

import os

import torch

from reverie.experiment.errors import RunFailedError


def choose_device(wanted: str, deterministic: bool) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise RunFailedError("learner.device is cuda, but PyTorch finds no CUDA device on the learner's node")
    if wanted == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.benchmark = not deterministic
    if deterministic:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.use_deterministic_algorithms(True)
    return torch.device("cuda")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
