"""Where the work runs."""

import torch

from gaussianize.errors import InputError, unknown_name


def resolve_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise unknown_name("device", name, ("auto", "cpu", "cuda"))
    has_gpu = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not has_gpu:
        raise InputError(
            "The device is cuda, but PyTorch finds no CUDA GPU here. Use --device cpu."
        )
    return torch.device("cuda" if has_gpu else "cpu")
