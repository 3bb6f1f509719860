import os
import threading
import time
import webbrowser
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from fewshot.cli.early import require_backbone_for, require_labels
from fewshot.cli.piles import class_names, prepare
from gaussianize._user_io.commands import tell
from gaussianize._user_io.errors import InputError, counted
from gaussianize._user_io.files import refuse_overwriting

if TYPE_CHECKING:
    from fewshot.data.items import Items


def label(
    pile: Path,
    /,
    *,
    labels: Path | None = None,
    classes: str | None = None,
    text: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    store: Path | None = None,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 0,
    no_browser: bool = False,
    backbone: str | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
) -> None:
    """Label a pile of photos or texts in your browser. Name a few, and the rest are guessed.

    Example: fewshot label unsorted

    Parameters
    ----------
    pile
        A folder of photos or text files, at any depth, or a table of text. None is changed.
    labels
        Labels to begin with: a folder of class folders, which may be the pile, or a CSV file of
        paths and labels, or with --text the name of a column.
    classes
        The classes' names, such as "robin,wren,blue tit", or a file with one on each line and any
        description after a colon. Guesses then begin at once.
    text
        The column of a table that holds the text to label.
    output
        The folder that the page exports to. By default PILE-labelled, beside the pile.
    store
        The file that keeps your labels. By default a hidden one in the pile, or beside a table.
    port
        The port to listen on. 0 is any free one.
    no_browser
        Only print the page's address.
    backbone
        As for `fewshot extract`. By default facebook/dinov2-small for photos, a download of 88 MB,
        or with --classes google/siglip2-base-patch16-224, of 1.5 GB; and a sentence model for text.
    device
        Where to run the backbone.
    """
    # Guesses share the cores with a browser and the backbone. Threads that spin while they wait
    # would then make them seven times slower. OpenMP reads this when torch is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if not (pile.is_dir() or (text and pile.is_file())):
        if pile.is_file():
            from fewshot.data.texts import refuse_file_of_text

            refuse_file_of_text(pile)
        raise InputError(f"{pile} is not a folder.", "Give a folder, or a table and --text.")
    require_labels(labels, text)
    require_backbone_for(pile, backbone)
    names = class_names(classes)

    from fewshot.labelling.page.server import listen, serving
    from fewshot.labelling.page.store import DEFAULT_NAME, Store, named_classes

    folder = pile.resolve()
    usual = pile / DEFAULT_NAME if pile.is_dir() else pile.with_name(f".{pile.name}{DEFAULT_NAME}")
    store = _checked_store(store or usual, folder)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(port))
        destination = _destination(folder, output)

        from fewshot.backbones.embedding import Embedder
        from fewshot.data.class_names import name_key
        from fewshot.data.items import read_items
        from fewshot.devices import backbone_device
        from fewshot.labelling.page.job import Job
        from fewshot.labelling.page.watching import Watcher, require_few_enough, show_texts

        embedder = Embedder(backbone, backbone_device(device))
        items = read_items(folder, labels, text=text)
        count = items.texts.count if items.texts else len([*items.photos()])
        require_few_enough(folder, count, "text" if items.texts else "photo")
        _refuse_exporting_over(destination, labels, pile)
        kept = stack.enter_context(closing(Store(store)))
        job = Job(folder, kept, destination, is_text=bool(items.texts))
        # An earlier start's list still counts, and needs the same backbone.
        listed = {key: own for key, own in kept.labels.items() if key in kept.imported}
        every = prepare(embedder, items, names or named_classes(listed))
        if names:
            keys = {*map(name_key, names)}
            job.take_names({name: own for name, own in every.items() if name_key(name) in keys})
        address = stack.enter_context(serving(job, listener))
        with suppress(KeyboardInterrupt):
            print(address, flush=True)
            photos = counted(count - len(items.outside), "text" if items.texts else "file")
            tell(f"Label the {photos} at that address. Press Ctrl+C to stop.")
            if not no_browser:
                # Some browsers return only when they are closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            remarks = [] if kept.labels and not labels else _remarks(items, pile, labels)
            for remark in remarks:
                tell(remark)
            if items.texts:
                show_texts(job, items, embedder, *remarks)
                while True:
                    time.sleep(1)
            watcher = Watcher(job, items, embedder)
            watcher.start(*remarks)
            watcher.run()
    tell(f"Stopped. Your labels are in {kept.path}, and the same command carries on.")


def _remarks(items: "Items", pile: Path, labels: Path | None) -> list[str]:
    """Remarks on labels that the user may expect, but that were not read."""
    if labels:
        return [] if items.labelled else [f"{labels} holds no label yet."]
    folders = Counter(Path(item.name).parent for item in items.photos())
    loose = folders.pop(pile.resolve(), 0)
    if len(folders) < 2 or loose > folders.total():
        return []
    return [f"If the photos' folders are their classes, start again with --labels {pile}."]


def _destination(folder: Path, output: Path | None) -> Path:
    from fewshot.labelling.sorting import require_destination

    name = folder.name if folder.is_dir() else folder.stem
    destination = (output or folder.parent / f"{name}-labelled").resolve()
    try:
        require_destination(output or destination, folder)
    except InputError as error:
        raise InputError(
            error.cause, "Give --output a folder for the exports, outside the pile."
        ) from None
    return destination


def _refuse_exporting_over(destination: Path, *inputs: Path | None) -> None:
    from fewshot.labelling.page.exports import NAMES

    try:
        for name in NAMES.values():
            refuse_overwriting(destination / name, *inputs)
    except InputError as error:
        raise InputError(error.cause, "Move that, or give --output another folder.") from None


def _checked_store(store: Path, folder: Path) -> Path:
    if store.resolve().is_relative_to(folder) and not store.name.startswith("."):
        raise InputError(
            f"{store} is inside the pile, and would be taken for a photo.",
            "Give --store a file outside it, or a name that begins with a dot.",
        )
    return store
