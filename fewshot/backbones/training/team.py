"""The processes that train together under torchrun; otherwise, a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone validates and writes."""
        return self.rank == 0

    def sharing(self, module: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(module) if self.size > 1 else module

    def total(self, value: Tensor | float) -> float:
        summed = torch.as_tensor(value, dtype=torch.float64, device=self.device).clone()
        if self.size > 1:
            distributed.all_reduce(summed)
        return float(summed)


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
