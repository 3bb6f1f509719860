"""Training epoch by epoch. Each epoch is seeded afresh, so a resumed run equals an unbroken one."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fewshot.backbones.framing import Framing, normalised
from fewshot.backbones.networks import build_network
from fewshot.data.images import Images
from fewshot.data.images.splitting import refuse_overlap
from fewshot.devices import fast_precision, mixed_precision
from fewshot.training.augmentation import augmented
from fewshot.training.folder import Epoch, Folder, best_of
from fewshot.training.pictures import Pictures
from fewshot.training.process_group import ProcessGroup
from fewshot.training.recipes import RECIPES
from fewshot.training.settings import Settings
from fewshot.training.validation import Validation
from gaussianize._user_io.errors import InputError, Remedy
from gaussianize._user_io.progress import track

# The least time between two saves. One takes half a second, and a GPU's epoch may take only three.
_SAVE_SECONDS = {"cpu": 0.0, "cuda": 15.0}


class Training:
    """The constructor reads the images, and resumes from the folder if it holds the same run."""

    def __init__(
        self, base: Images, val: Images, settings: Settings, path: Path, group: ProcessGroup
    ):
        both = f"The base images ({base.name}) and the validation images ({val.name})"
        refuse_overlap(both, base.classes, val.classes, "Validate on other classes.")
        side, device = settings.framing.resize, group.device
        pictures = Pictures.load(base, Framing(side, side, squash=True))
        held_out = Pictures.load(val, settings.framing, pictures.pixel_ranges)
        if min(len(pictures), settings.batch_size) < 2 * group.world_size:
            raise InputError(
                f"{group.world_size} processes need batches of {2 * group.world_size} images.",
                Remedy("Raise {batch_size}, or add images."),
            )
        fingerprint = pictures.fingerprint() + held_out.fingerprint()
        self._folder = Folder(path, settings, fingerprint, pictures.classes, pictures.pixel_ranges)
        self._pictures = pictures.held_on(device)
        self._validation = Validation(held_out.held_on(device), val.name, settings.batch_size)
        self._settings, self._group = settings, group

        torch.manual_seed(settings.seed)
        network = build_network(settings.arch)
        recipe = RECIPES[settings.recipe]
        self._recipe = recipe(network, settings.size, len(pictures.classes), settings.epochs)
        self._recipe.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = self._recipe.optimiser()
        self.history = self._folder.resume(self._recipe, self._optimiser)
        self._model = group.data_parallel(self._recipe)
        on_gpu = device.type == "cuda"
        self._precision = fast_precision(device) if on_gpu else torch.float32
        self._scaler = torch.GradScaler(device.type, enabled=self._precision == torch.float16)
        self._saved_epochs, self._saved_at = len(self.history), time.monotonic()

    def epochs(self, patience: int | None = None) -> Iterator[Epoch]:
        """Train to the end, or until `patience` epochs have brought no better accuracy."""
        try:
            with _repeatable_convolutions():
                yield from self._epochs(patience)
        except torch.OutOfMemoryError:
            raise InputError(
                f"The GPU has too little memory for batches of {self._settings.batch_size}.",
                Remedy("Lower {batch_size}, or stop the other programs that use it."),
            ) from None
        if len(self.history) > self._saved_epochs:
            self._save()

    def _epochs(self, patience: int | None) -> Iterator[Epoch]:
        if not self.history:
            yield self._record(None, time.perf_counter())
        elif self._group.is_main:
            self._folder.publish(self._recipe, self.history)
        while (done := len(self.history) - 1) < self._settings.epochs:
            waiting_since = max(best_of(self.history).epoch, self._recipe.last_stage_from)
            if patience and done - waiting_since >= patience:
                return
            start = time.perf_counter()
            yield self._record(self._train(done), start)

    def _train(self, epoch: int) -> float:
        settings, group, pictures = self._settings, self._group, self._pictures
        seeds = np.random.SeedSequence([settings.seed, epoch]).generate_state(1 + group.world_size)
        torch.manual_seed(int(seeds[0]))
        self._recipe.begin(epoch, self._optimiser)
        order = torch.randperm(len(pictures)).to(pictures.labels.device)
        torch.manual_seed(int(seeds[1 + group.rank]))

        # Batches of one size suit batch norm and cuDNN. The remainder differs in every epoch.
        size = min(settings.batch_size, len(pictures)) // group.world_size * group.world_size
        batches = order[: len(order) // size * size].view(
            -1, group.world_size, size // group.world_size
        )
        total = torch.zeros((), device=group.device)
        self._model.train()
        description = f"Epoch {epoch + 1} of {settings.epochs}"
        for rows in track(batches[:, group.rank], description, len(batches)):
            batch = pictures.batch(rows, group.device)
            loss = batch_loss(self._model, batch, settings, epoch, self._precision)
            self._optimiser.zero_grad()
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimiser)
            self._scaler.update()
            total += loss.detach()
        mean = group.all_reduce(total) / group.world_size / len(batches)
        if not math.isfinite(mean):
            raise InputError(
                f"The loss diverged in epoch {epoch + 1}. The best epoch before it is kept in "
                f"{self._folder.path}.",
                Remedy("Try a larger {batch_size}, or another {seed}."),
            )
        return mean

    def _record(self, loss: float | None, start: float) -> Epoch:
        group, network = self._group, self._recipe.network
        own = (
            self._validation.accuracy(network, group.device, self._precision)
            if group.is_main
            else 0
        )
        rate = None if loss is None else self._optimiser.param_groups[0]["lr"]
        epoch = Epoch(
            len(self.history), loss, group.all_reduce(own), rate, time.perf_counter() - start
        )
        self.history.append(epoch)
        is_due = time.monotonic() - self._saved_at >= _SAVE_SECONDS.get(group.device.type, 0)
        if is_due or best_of(self.history) is epoch:
            self._save()
        return epoch

    def _save(self) -> None:
        if self._group.is_main:
            self._folder.save(self._recipe, self._optimiser, self.history)
        self._saved_epochs, self._saved_at = len(self.history), time.monotonic()


@contextmanager
def _repeatable_convolutions() -> Iterator[None]:
    """Otherwise cuDNN may add up in any order, or choose its algorithms by the clock."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def batch_loss(
    model: nn.Module,
    batch: tuple[Tensor, Tensor, Tensor],
    settings: Settings,
    epoch: int,
    precision: torch.dtype,
) -> Tensor:
    images, aspects, labels = batch
    views = normalised(augmented(images, aspects, settings.augment, settings.size))
    with mixed_precision(images.device, precision):
        loss: Tensor = model(views.contiguous(memory_format=torch.channels_last), labels, epoch)
    return loss
