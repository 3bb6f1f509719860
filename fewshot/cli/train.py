from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from fewshot.backbones.names import BEST
from fewshot.cli.early import require_images
from fewshot.training.settings import Settings
from gaussianize._user_io.commands import Seed, tell
from gaussianize._user_io.files import require_files, require_folder_or_nothing, require_writable


def train(
    base_images: str,
    /,
    *,
    val: str,
    arch: str,
    output: Annotated[Path, Parameter(alias="-o")],
    recipe: Literal["tim", "s2m2"] = "tim",
    epochs: int | None = None,
    size: int | None = None,
    augment: Literal["standard", "light", "none"] = "standard",
    batch_size: int | None = None,
    patience: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    classes: Path | None = None,
    val_classes: Path | None = None,
    seed: Seed = 0,
    device: Literal["auto", "cpu", "cuda"] = "auto",
) -> None:
    """Train a backbone on base classes. The same command resumes a run that was stopped.

    Example: fewshot train torchvision:omniglot --val torchvision:omniglot --arch conv4 --size 28
    --augment light --epochs 10 -o conv4

    Parameters
    ----------
    base_images
        Images, as `fewshot extract` takes them. Of several splits, the base one is read.
    val
        Images of other classes, on which the best epoch is picked. Of several splits, val is read.
    arch
        conv4, resnet10, resnet12, resnet18 or wrn28-10.
    output
        The folder for best.safetensors, the state to resume from, and the curves.
    recipe
        tim: cross-entropy with label smoothing. s2m2: rotation, then manifold mixup.
    epochs
        By default 90 for tim, and 800 for s2m2, whose two stages take half each.
    size
        The images' side in pixels. By default 84 for tim, and 80 for s2m2.
    augment
        standard: crop, jitter and flip. light: a small shift, for characters and tiny images.
    batch_size
        Over all processes. By default 256 for tim (128 with a WRN), and 16 for s2m2.
    patience
        Stop after this many epochs without a better validation accuracy.
    classes
        A text file of the base classes to use, one on each line.
    val_classes
        The same for the validation classes.
    seed
        Decides the first weights, the order of the images and their augmentation.
    device
        Where to compute. A GPU uses mixed precision.
    """
    settings = Settings.with_defaults(arch.lower(), recipe, epochs, size, augment, batch_size, seed)
    require_images(base_images)
    require_images(val)
    require_files(classes, val_classes)
    require_folder_or_nothing(output)

    from fewshot.data.images import find_images
    from fewshot.training.folder import best_of
    from fewshot.training.loop import Training
    from fewshot.training.process_group import process_group

    base = find_images(base_images, classes=classes, if_several="base")
    held_out = find_images(val, classes=val_classes, if_several="val")
    with process_group(device) as group:
        require_writable(output / BEST)
        training = Training(base, held_out, settings, output, group)
        say = tell if group.is_main else lambda message: None
        if training.history:
            say(f"Resuming {output} after epoch {training.history[-1].epoch}.")
        for done in training.epochs(patience):
            accuracy = f"validation accuracy {done.val_accuracy:.2f}%"
            if done.loss is None:
                say(f"Untrained: {accuracy}.")
                continue
            left = timedelta(seconds=round(done.seconds * (settings.epochs - done.epoch)))
            say(
                f"Epoch {done.epoch} of {settings.epochs}: loss {done.loss:.3f}, {accuracy}, "
                f"{left} left."
            )
        if (last := training.history[-1].epoch) < settings.epochs:
            say(f"Stopped early after epoch {last}, as --patience {patience} asks.")
        best = best_of(training.history)
        say(
            f"Wrote {output / BEST}: epoch {best.epoch}, with a 1-shot validation accuracy of "
            f"{best.val_accuracy:.2f}%."
        )
