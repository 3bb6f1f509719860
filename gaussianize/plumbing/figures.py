"""Writing a figure, whole or not at all."""

from pathlib import Path

from matplotlib.figure import Figure

from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.files import whole_file

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg")


def figure_format(path: Path) -> str:
    suffix = path.suffix.lower().lstrip(".")
    if suffix not in _FORMATS:
        raise InputError(f"Cannot draw to {path}.", f"End its name in .{', .'.join(_FORMATS)}.")
    return suffix


def save_figure(figure: Figure, path: Path) -> None:
    with whole_file(path) as scratch:
        figure.savefig(scratch, format=figure_format(path), dpi=130)
