"""The processes that train together under torchrun; otherwise, a group of one."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from fewshot.devices import resolve_device
from gaussianize._user_io.errors import InputError, Remedy


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Rank 0 alone validates and writes."""
        return self.rank == 0

    def data_parallel(self, module: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(module) if self.world_size > 1 else module

    def all_reduce(self, value: Tensor | float) -> float:
        summed = torch.as_tensor(value, dtype=torch.float64, device=self.device).clone()
        if self.world_size > 1:
            distributed.all_reduce(summed)
        return float(summed)


@contextmanager
def process_group(device_name: str) -> Iterator[ProcessGroup]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield ProcessGroup(resolve_device(device_name))
        return
    device = _own_device(device_name)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        # Gloo's threads need Python's lock to free their last tensors, and torch 2.7 holds it while
        # it waits for them to end. So they get a turn first. A barrier would be more to free.
        time.sleep(0.5)
        distributed.destroy_process_group()


def _own_device(name: str) -> torch.device:
    """No process may fall back to the CPU alone, since the others would wait for it for ever."""
    if name == "cpu" or not torch.cuda.is_available():
        return resolve_device(name)
    processes, gpus = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
    if processes > gpus:
        raise InputError(
            f"Each of these {processes} processes needs a GPU, and PyTorch finds {gpus}.",
            Remedy("Have torchrun start at most {0}, or use {device} cpu.", gpus),
        )
    device = torch.device(resolve_device("cuda").type, int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    return device
