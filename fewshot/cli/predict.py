from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from gaussianize.plumbing.commands import Format, show, tell
from gaussianize.plumbing.errors import counted
from gaussianize.plumbing.files import refuse_overwriting, require_writable


def predict(
    model: Path,
    unlabelled: Path,
    /,
    *,
    coverage: float = 0.9,
    reject: bool = False,
    independent: bool = False,
    backbone: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    format: Format | None = None,
) -> None:
    """Label photos with a model from `fewshot fit`. Your files are only read.

    Example: fewshot predict birds.model unsorted --reject -o labels.html

    Parameters
    ----------
    model
        The file that `fewshot fit` wrote.
    unlabelled
        One photo, a folder of them at any depth, a CSV file of their paths, or a feature file. Any
        labels in it are ignored.
    coverage
        How often an item's candidates should hold its true class.
    reject
        Leave unlabelled the items that seem to be of no known class.
    independent
        Judge each item alone. By default the items inform one another, which is more accurate.
    backbone
        Where the model's backbone is now, if it is a file that has moved.
    output
        A .csv file of the labels, or an .html contact sheet.
    device
        Where to run the backbone.
    format
        How to print the labels. By default a table, or nothing if there is -o.
    """
    from fewshot.devices import resolve_device
    from fewshot.labelling.calibration import require_coverage
    from fewshot.labelling.model_files import read_model
    from fewshot.labelling.sources import read_unlabelled
    from fewshot.reporting.labels import labels_view, require_label_file, write_labels

    require_coverage(coverage)
    if output:
        require_label_file(output)
        refuse_overwriting(output, model, unlabelled)
        require_writable(output)
    fitted = read_model(model)
    items, images = read_unlabelled(unlabelled, fitted, backbone, resolve_device(device))
    table = fitted.label(items, coverage=coverage, reject=reject, together=not independent)
    table.insert(0, "item", items.item_names or range(len(table)))
    if format or not output:
        show(table, labels_view(table), format or "table")
    if output:
        write_labels(output, table, images, coverage)
        rejected = f", {table['label'].isna().sum():,} of them rejected" * reject
        tell(f"Wrote {output}: {counted(len(table), 'item')}{rejected}.")
