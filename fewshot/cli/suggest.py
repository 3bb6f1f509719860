from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from fewshot.cli.early import check_pictures, require_backbone_for, require_labels
from fewshot.cli.piles import class_names, embedded, warn_of_poor_names
from gaussianize._user_io.commands import Format, Seed, show, tell
from gaussianize._user_io.errors import InputError, counted
from gaussianize._user_io.files import require_files, require_writable


def suggest(
    pile: Path,
    /,
    *,
    count: Annotated[int, Parameter(alias="-n", validator=validators.Number(gte=1))] = 20,
    labels: Path | None = None,
    find: str | None = None,
    classes: str | None = None,
    text: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    backbone: str | None = None,
    framing: str | None = None,
    pixel_range: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    seed: Seed = 0,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    format: Format | None = None,
) -> None:
    """Choose the items that are most worth labelling next. Your files are only read.

    Example: fewshot suggest unsorted --labels round-1.csv -n 20 -o round-2.csv

    Parameters
    ----------
    pile
        A folder of photos or text files at any depth, a CSV file of photos' paths, a table of text,
        or a feature file. Any labels in it are ignored.
    count
        How many to choose.
    labels
        Your labels so far: a CSV file of items and labels, a folder of class folders, or with
        --text the name of a column.
    find
        A class to find nearly all of, such as a rare one. It needs one example, or its name in
        --classes. The command also says how much of it has been found.
    classes
        The classes' names, such as "robin,wren,blue tit", or a file with one on each line and any
        description after a colon. Guesses then need no labels.
    text
        The column of a table that holds the text to label.
    output
        A new .csv file with the suggestions, for you to fill in, and then your labels so far.
        Or a .json file of Label Studio's tasks.
    backbone
        As for `fewshot extract`. By default facebook/dinov2-small for photos, a download of 88 MB,
        or with --classes google/siglip2-base-patch16-224, of 1.5 GB; and a sentence model for text.
    framing
        As for `fewshot extract`.
    pixel_range
        As for `fewshot extract`.
    seed
        Decides the sample that stands for a pile of over 2,000 items.
    device
        Where to run the backbone.
    format
        How to print the suggestions. By default a table, or nothing if there is -o.
    """
    require_files(pile)
    require_labels(labels, text)
    require_backbone_for(pile, backbone)
    check_pictures(framing, pixel_range)
    if output:
        _require_new_sheet(output)
        require_writable(output)
    if find is not None and not (labels or classes):
        raise InputError(
            f"There is nothing to say what {find!r} looks like.",
            "Give an example of it in --labels, or its name in --classes.",
        )
    names = class_names(classes)

    from fewshot.backbones.embedding import Embedder
    from fewshot.data.class_names import with_labels
    from fewshot.data.images.pixel_ranges import parse_ranges
    from fewshot.data.items import read_items
    from fewshot.devices import backbone_device
    from fewshot.labelling.acquisition import next_in_search, next_suggestions
    from fewshot.labelling.classifier import FewShotClassifier
    from fewshot.labelling.exchange import write_round
    from fewshot.labelling.finding.advice import advice
    from fewshot.labelling.finding.search import Search, sought_class
    from fewshot.labelling.pool import Pool
    from fewshot.labelling.views import suggestions_table, suggestions_view, write_sheet

    embedder = Embedder(backbone, backbone_device(device), framing, parse_ranges(pixel_range))
    items = read_items(pile, labels, text=text)
    if find is not None:
        find = sought_class(find, with_labels(names, items.labelled.values()))
    found, vectors = embedded(embedder, items, names)
    pool, given = Pool(found.features.features), found.distinct_labelled
    search = Search(pool, given, find, vectors, found.inside) if find else None
    if search:
        suggestions = next_in_search(search, find, count)
    else:
        classifier = FewShotClassifier().fit_pool(pool, given, names=vectors)
        warn_of_poor_names(classifier)
        suggestions = next_suggestions(pool, classifier.pool_predictions(), count, seed)
    table = suggestions_table(found, suggestions)
    if found.digests:
        cached = len({*found.digests}) - found.embedded
        new = counted(found.embedded, "text" if found.texts else "photo")
        tell(f"Embedded {new}, and took {cached:,} from the cache.")
    if format or not output:
        show(table, suggestions_view(table, found.texts), format or "table")
    if output:
        if output.suffix.lower() == ".json":
            if search:  # Label Studio ticks a prediction in advance, and most rows are long shots.
                table["probability"] = table["probability"].where(table["probability"] >= 0.5)
            write_round(
                output, table, found, pile, sorted({*filter(None, given.values()), *vectors})
            )
        else:
            write_sheet(output, table, found)
        tell(f"Wrote {output}: {len(table):,} to label, and {len(found.labelled):,} labelled.")
    if search:
        tell("\n".join(advice(search)))
    elif table.empty and not output:
        tell("Every item has a label.")


def _require_new_sheet(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"Cannot write suggestions to {path}.", "End its name in .csv or .json.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold your labels.", "Choose a new name.")
