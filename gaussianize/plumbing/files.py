"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from gaussianize.plumbing.errors import InputError


@contextmanager
def whole_file(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `target` if the block succeeds.

    Enter it before long work: an unwritable target is then refused before the work is done.
    """
    path = Path(target).resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"{target} is a folder or a device.", "Give the name of a file to write.")
    scratch = path.with_name(f".{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror}.", "Choose another place."
        ) from None
    # An existing file keeps its permissions, whatever the library that writes the new one does.
    mode = (path if path.exists() else scratch).stat().st_mode
    try:
        yield scratch
        scratch.chmod(mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with whole_file(target) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that is one of the command's other files, under any name."""
    for other in inputs:
        if output is None or other is None:
            continue
        exist = output.exists() and other.exists()
        if output.samefile(other) if exist else output.resolve() == other.resolve():
            raise InputError(f"Writing {output} would overwrite {other}.", "Choose another name.")


def require_writable(target: Path) -> None:
    """Refuse, before long work, a file that could not be written after it."""
    with suppress(_OnlyTryingError), whole_file(target):
        raise _OnlyTryingError


class _OnlyTryingError(Exception):
    pass


def remove_partial_files(folder: Path) -> None:
    """Those that a killed run left behind, in a folder that no other run is writing to."""
    for path in folder.glob(".*.partial"):
        path.unlink(missing_ok=True)
