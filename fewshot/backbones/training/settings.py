"""Everything that decides a training's result."""

from dataclasses import dataclass

from fewshot.backbones.framing import SIZES, Framing
from fewshot.backbones.networks import NETWORKS
from gaussianize.errors import InputError, unknown_name

_EPOCHS = {"tim": 90, "s2m2": 800}
_SIZE = {"tim": 84, "s2m2": 80}


@dataclass(frozen=True)
class Settings:
    arch: str
    recipe: str
    epochs: int
    size: int
    augment: str
    batch_size: int
    seed: int

    @classmethod
    def with_defaults(
        cls,
        arch: str,
        recipe: str = "tim",
        epochs: int | None = None,
        size: int | None = None,
        augment: str = "standard",
        batch_size: int | None = None,
        seed: int = 0,
    ) -> "Settings":
        """Whatever is None takes the recipe's own value."""
        if arch not in NETWORKS:
            raise unknown_name("network", arch, NETWORKS)
        if size is not None and size not in SIZES:
            raise InputError(f"--size must be from {SIZES[0]} to {SIZES[-1]} pixels, not {size}.")
        for flag, value, least in (("--epochs", epochs, 0), ("--batch-size", batch_size, 2)):
            if value is not None and value < least:
                raise InputError(f"{flag} must be {least} or more, not {value}.")
        usual_batch = 16 if recipe == "s2m2" else 128 if arch.startswith("wrn") else 256
        return cls(
            "wrn28-10-s2m2" if (arch, recipe) == ("wrn28-10", "s2m2") else arch,
            recipe,
            _EPOCHS[recipe] if epochs is None else epochs,
            size or _SIZE[recipe],
            augment,
            batch_size or usual_batch,
            seed,
        )

    @property
    def framing(self) -> Framing:
        """A network that never saw crops is given the whole image."""
        if self.augment != "standard":
            return Framing(self.size, self.size, squash=True)
        return Framing.as_s2m2(self.size) if self.recipe == "s2m2" else Framing.as_tim(self.size)
