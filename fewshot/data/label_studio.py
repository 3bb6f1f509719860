"""Reading Label Studio's JSON: a list of tasks, each with its `data` and its `annotations`."""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd

from gaussianize._user_io.errors import InputError, counted, some_of, warn
from gaussianize.io.tables.numbers import MissingValues
from gaussianize.io.tables.options import ReadOptions
from gaussianize.io.tables.source import InMemory
from gaussianize.io.tables.table import Table

if TYPE_CHECKING:
    from fewshot.data.label_studio_schema import StoredTask

LOCAL_FILES = "/data/local-files/"
_UPLOAD = re.compile(r"/?(?:data/)?upload/\d+/(?:[0-9a-f]{8}-)?(?P<name>[^/]+)")


class Task(NamedTuple):
    data: dict[str, Any]
    label: str
    """Empty if nobody gave one. A prediction is not a label."""


def holds_tasks(path: Path) -> bool:
    """Any JSON list is taken for one, so that a near miss gets an error that says why."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(1024).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"[")


def read_tasks(path: Path) -> list[Task]:
    from fewshot.data.label_studio_schema import stored_tasks  # It brings pydantic.

    tasks = stored_tasks(path)
    question = _question(path, tasks)
    votes = [_votes(path, number, task, question) for number, task in enumerate(tasks, 1)]
    if not any(votes) and any(task.predictions for task in tasks):
        warn(
            f"{path} has predictions but no annotations, so it labels nothing.",
            "Submit the tasks in Label Studio, and export them from there.",
        )
    if tied := [n for n, own in enumerate(votes, 1) if len(own) > 1 and own[0][1] == own[1][1]]:
        warn(
            f"{path}: the annotations of {counted(len(tied), 'task')} are evenly split, such as "
            f"task {tied[0]}. Those get no label."
        )
        for number in tied:
            votes[number - 1] = []
    return [Task(t.data, own[0][0] if own else "") for t, own in zip(tasks, votes, strict=True)]


def tasks_table(path: Path) -> Table:
    """The tasks' text, and a column `label` that holds only what the annotations say."""
    records = [
        {key: own for key, own in task.data.items() if isinstance(own, str)} | {"label": task.label}
        for task in read_tasks(path)
    ]
    cells = pd.DataFrame(records, range(1, len(records) + 1), dtype="str")
    # The data's own columns of these names would be taken to say which labels are guesses.
    cells = cells.drop(columns=["source", "candidates"], errors="ignore")
    origin = InMemory(str(path), {name: name for name in cells}, cells)
    return Table(origin, cells, MissingValues.of(ReadOptions()))


def file_named(address: str) -> tuple[str, bool]:
    """The path in an address, and whether it is an upload's, which has lost its folders."""
    if address.startswith(LOCAL_FILES) or re.match(r"\w{2,}://|/?(data/)?upload/", address):
        parts = urlsplit(address)
        if parts.path.endswith(LOCAL_FILES):
            # Label Studio leaves a plus in a name as it is.
            return parse_qs(parts.query.replace("+", "%2B")).get("d", [""])[0], False
        if upload := _UPLOAD.fullmatch(parts.path):
            return unquote(upload["name"]), True
        return unquote(parts.path).lstrip("/"), False
    return address, False


def as_uploaded(name: str) -> str:
    """What Django, which stores the uploads, leaves of a file's name."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def _question(path: Path, tasks: list["StoredTask"]) -> str | None:
    """The name of the Choices tag that gives the class."""
    results = [r for t in tasks for each in t.annotations or () for r in each.result or ()]
    names = sorted({each.from_name for each in results if "choices" in each.value})
    if "label" in names:
        return "label"
    if len(names) > 1:
        raise InputError(
            f"{path} answers several questions: {some_of(map(repr, names))}.",
            'Name the Choices tag of the classes "label".',
        )
    if results and not names:
        raise InputError(
            f"{path} has annotations, but none chooses a class for a whole item.",
            "Label with a Choices tag.",
        )
    return names[0] if names else None


def _votes(
    path: Path, number: int, task: "StoredTask", question: str | None
) -> list[tuple[str, int]]:
    """The commonest first. An annotation that is marked as the ground truth overrules the rest."""
    made = [each for each in task.annotations or () if not each.was_cancelled]
    votes: Counter[str] = Counter()
    for each in [own for own in made if own.ground_truth] or made:
        chosen = set()
        for result in each.result or ():
            if result.from_name == question and isinstance(
                own := result.value.get("choices"), list
            ):
                chosen |= {*map(str, own)}
        if len(chosen) > 1:
            raise InputError(
                f"{path}: task {number} has several labels, and an item takes one label.",
                "Keep the one that fits best.",
            )
        votes.update(chosen)
    return votes.most_common()
