from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fewshot.cli.downloads import announce_download
from fewshot.cli.early import require_backbone_for, require_labels
from gaussianize._user_io.commands import Format, show, tell
from gaussianize._user_io.errors import InputError, counted
from gaussianize._user_io.files import (
    refuse_overwriting,
    require_files,
    require_folder_or_nothing,
    require_writable,
)

_SEAL = "`fewshot predict`"
# A table of text may also be written as one of these.
_OTHER_TABLES = (".tsv", ".xlsx", ".parquet", ".sav", ".dta", ".gz", ".bz2", ".xz")


def predict(
    model: Path,
    unlabelled: Path,
    /,
    *,
    text: str | None = None,
    split: str | None = None,
    labels: Path | None = None,
    probabilities: bool = False,
    coverage: float = 0.9,
    reject: bool = False,
    independent: bool = False,
    shares: Literal["unknown", "even", "like-examples"] = "unknown",
    backbone: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    copy_to: Path | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    format: Format | None = None,
) -> None:
    """Label photos or text with a model from `fewshot fit`. Your files are only read.

    Example: fewshot predict birds.model unsorted --reject -o labels.html

    Parameters
    ----------
    model
        The file that `fewshot fit` wrote.
    unlabelled
        One photo, a folder of them at any depth, a CSV file of their paths, or a feature file. For
        a model of text, a table, or text files. If the items have labels of the model's
        classes, those change no guess, but the guesses are scored against them.
    text
        The column that holds the text, if it has another name than the model's had.
    split
        The split to label, where the items hold several.
    labels
        The column of true labels to score against, or a file of them, if that is not plain.
    probabilities
        Add a column for each class, with its probability.
    coverage
        How often an item's candidates should hold its true class.
    reject
        Leave unlabelled the items that seem to be of no known class.
    independent
        Judge each item alone. By default the items inform one another, which is more accurate.
    shares
        What you know of how common each class is among the items. If it is wrong, labels suffer.
    backbone
        Where the model's backbone is now, if it is a file that has moved.
    output
        A .csv file of the labels, an .html contact sheet, a .json file of Label Studio's tasks, or
        Hugging Face's metadata.csv, beside which go copies of photos that lie elsewhere. A table of
        text is written whole, with the labels added, and may also be .xlsx or .parquet. A table is
        replaced only if this command wrote it, and it has not been changed since.
    copy_to
        A folder to copy the photos to, in a folder for each label. Copies from an earlier run move
        to their new labels, and no other file is touched.
    device
        Where to run the backbone.
    format
        How to print the labels. By default a table, or nothing if there is -o or --copy-to.
    """
    require_files(model, unlabelled)
    require_backbone_for(unlabelled, backbone)
    require_labels(labels, text or str(unlabelled))
    require_folder_or_nothing(copy_to)
    is_page = bool(output and output.suffix.lower() in (".html", ".htm"))
    seal = "" if is_page else _SEAL
    if output:
        if output.suffix.lower() not in _OTHER_TABLES:
            _require_label_file(output)
        refuse_overwriting(output, model, unlabelled, labels, seal=seal)
        require_writable(output)

    from fewshot.labelling.calibration import require_coverage

    require_coverage(coverage)

    from fewshot.data.items import read_items
    from fewshot.data.tensor_files import is_safetensors
    from fewshot.devices import backbone_device
    from fewshot.labelling.classifier import FewShotClassifier
    from fewshot.labelling.example_copies import copies_of_examples
    from fewshot.labelling.exchange import guesses_of, is_for_other_tool, write_for_other_tool
    from fewshot.labelling.model_files import read_model
    from fewshot.labelling.scoring import score_view, true_labels, with_extra_columns
    from fewshot.labelling.sorting import copy_sorted, require_destination
    from fewshot.labelling.text_tables import added_columns, write_with_columns
    from fewshot.labelling.views import labels_view, write_labels
    from gaussianize._user_io.printing import laid_out
    from gaussianize.io.tables.write import writer_for

    if copy_to:
        require_destination(copy_to, unlabelled)
    classifier = FewShotClassifier(options={"shares": shares}, together=not independent)
    embedder = read_model(model, classifier, backbone, backbone_device(device))
    is_features = unlabelled.suffix.lower() == ".npz" or (
        unlabelled.is_file() and is_safetensors(unlabelled)
    )
    if text is None and embedder.fitted and not is_features:
        text = embedder.fitted.text_column
    items, classes = read_items(unlabelled, split=split, text=text), classifier.classes_.tolist()
    truth = true_labels(unlabelled, items, split, text, labels, classes)
    texts = items.texts
    own = texts.table if texts else None
    if output and not (is_page or is_for_other_tool(output)):
        (writer_for if own else _require_label_file)(output)
    if copy_to and not items.are_files:
        raise InputError(
            f"{unlabelled} holds no photo files or text files to copy.",
            "Give their folder, or leave --copy-to out.",
        )
    announce_download(embedder.choose_backbone(items))
    pile = embedder.embed(items)
    table = classifier.label(
        pile.features, coverage=coverage, reject=reject, probabilities=probabilities
    )
    true = [truth.get(str(item)) for item in pile.items]
    if is_scored := not {*classes}.isdisjoint(true):
        copies = copies_of_examples(model, items, pile)
        table["copy_of"] = copies.originals
    added = added_columns(own, pile.items, table) if own else table
    table.insert(0, "item", pile.items)
    if texts:
        table.insert(1, "text", texts.texts)
    if is_scored:
        table.insert(table.columns.get_loc("copy_of"), "true_label", true)
    view = with_extra_columns(labels_view(table), table)
    if format or not (output or copy_to):
        show(
            own.cells.join(added) if own else table,
            view,
            format or "table",
        )
    else:
        for remark in view.remarks:
            tell(remark)
    if is_scored:
        score = score_view(table, classes, copies.unread if items.images or texts else 0)
        # A program that reads the labels expects nothing else there.
        if format in ("json", "csv") or (not format and (output or copy_to)):
            tell(laid_out(score, "table"))
        else:
            print("", laid_out(score, format or "table"), sep="\n")
    if output:
        refuse_overwriting(output, seal=seal)  # It may have been corrected during a long run.
        if is_for_other_tool(output):
            answers = guesses_of(range(len(table)), table["label"], table["probability"])
            write_for_other_tool(output, answers, pile, unlabelled, classifier.classes_, seal)
        elif own and not is_page:
            write_with_columns(own, added, output, seal)
        else:
            write_labels(output, table, items.images, coverage, seal)
        rejected = f", {table['label'].isna().sum():,} of them rejected" if reject else ""
        tell(f"Wrote {output}: {counted(len(table), 'item')}{rejected}.")
    if copy_to:
        photos = [*zip(map(Path, table["item"]), table["label"], strict=True)]
        tell(copy_sorted(photos, copy_to).summary(copy_to))


def _require_label_file(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".json", ".html", ".htm"):
        raise InputError(f"Cannot write labels to {path}.", "End its name in .csv, .json or .html.")
