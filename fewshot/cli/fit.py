from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fewshot.cli.early import (
    backbone_files,
    check_pictures,
    require_backbone_for,
    require_images,
    require_labels,
)
from fewshot.cli.piles import class_names, embedded, warn_of_poor_names
from gaussianize._user_io.commands import Format, show, tell
from gaussianize._user_io.errors import InputError, counted
from gaussianize._user_io.files import refuse_overwriting, require_files, require_writable


def fit(
    labelled: str,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    labels: Path | None = None,
    classes: str | None = None,
    text: str | None = None,
    backbone: str | None = None,
    base: Path | None = None,
    split: str | None = None,
    framing: str | None = None,
    pixel_range: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    format: Format = "table",
) -> None:
    """Learn your own classes from their names or a few examples, and check those examples.

    Example: fewshot fit labelled -o birds.model

    Parameters
    ----------
    labelled
        A folder with a folder of photos or text files for each class, a CSV file of paths and
        labels, a table of text and labels, or a feature file. One example is enough. With --labels,
        the pile that they are labels of.
    output
        The model file to write.
    labels
        The labels of some of the pile, as for `fewshot suggest`. The model learns from the rest
        too, and keeps their features.
    classes
        The classes' names, such as "robin,wren,blue tit", or a file with one on each line and any
        description after a colon. Guesses then need no labels.
    text
        The column of a table that holds the text to label.
    backbone
        As for `fewshot extract`. By default facebook/dinov2-small for photos, a download of 88 MB,
        or with --classes google/siglip2-base-patch16-224, of 1.5 GB; and a sentence model for text.
    base
        A feature file of other classes of the same kind, from the same backbone. It helps.
    split
        The split to read, where the images hold several.
    framing
        As for `fewshot extract`. The model keeps it.
    pixel_range
        As for `fewshot extract`. The model keeps it.
    device
        Where to run the backbone.
    format
        How to print the table.
    """
    sources = require_images(labelled)
    check_pictures(framing, pixel_range)
    require_labels(labels, text)
    require_files(base)
    require_backbone_for(Path(labelled), backbone)
    if labels and split:
        raise InputError("A pile has no splits.", "Leave out --split or --labels.")
    refuse_overwriting(output, *sources, labels, base, *backbone_files(backbone))
    refuse_overwriting(output, Path(classes) if classes and len(classes) < 256 else None)
    require_writable(output)
    names = class_names(classes)

    from fewshot.backbones.embedding import Embedder
    from fewshot.data.class_names import with_labels
    from fewshot.data.feature_files import load_features
    from fewshot.data.images.pixel_ranges import parse_ranges, scaling_text
    from fewshot.data.items import read_items, read_items_of_classes
    from fewshot.data.spellings import class_of
    from fewshot.devices import backbone_device
    from fewshot.labelling.classifier import FewShotClassifier
    from fewshot.labelling.evidence import copies_among, copies_remark, identities_of
    from fewshot.labelling.limits import require_learnable
    from fewshot.labelling.model_files import write_model
    from fewshot.labelling.pool import Pool, whitening_of
    from fewshot.labelling.views import review_view, with_guessed

    others = load_features(base, "base") if base else None
    embedder = Embedder(backbone, backbone_device(device), framing, parse_ranges(pixel_range))
    if names and not (labels or split):
        items = read_items_of_classes(labelled, names, text)
    else:
        items = read_items(labelled, labels, own_labels=not labels, split=split, text=text)
    given = items.labelled.values()
    kinds = {*given, *with_labels(names, given)}
    require_learnable(str(labels or classes or labelled), len(given), len(kinds))
    pile, vectors = embedded(embedder, items, names)
    # Only now is it known which photos a list names, and which backbone a feature file does.
    refuse_overwriting(
        output, *backbone_files(pile.backbone), *(pile.paths if items.are_files else ())
    )
    every_row = {row: class_of(label) for row, label in pile.labelled.items()}
    examples = pile.distinct_labelled if labels or items.texts else every_row
    pool = Pool(pile.features.features, whitening_of(others, pile.features))
    copies = copies_among(items, pile, rows := sorted(pile.labelled))
    # With features alone, the estimator comes to the same copies by itself.
    identities = identities_of(copies, rows, len(pool.rows)) if pile.digests else None
    classifier = FewShotClassifier().fit_pool(pool, examples, names=vectors, identities=identities)
    warn_of_poor_names(classifier)
    places = [path for path in (*sources, labels) if path and path.exists()]
    write_model(classifier, pile, output, places, split)
    held_out = classifier.held_out()
    by_class = held_out.by_class(pile.items)
    if names:
        by_class = with_guessed(by_class, classifier.pool_predictions())
    view, item_names = review_view(by_class, held_out), pile.items
    remark = copies_remark(copies, [item_names[row] for row in rows])
    show(by_class, replace(view, remarks=[*view.remarks, remark]), format)
    sizes = counted(len(examples), "example"), counted(len(classifier.classes_), "class")
    scaled = scaling_text(pile.features.provenance.pixel_ranges) if items.images else ""
    tell(f"Wrote {output}: {sizes[0]} in {sizes[1]}.{scaled}")
