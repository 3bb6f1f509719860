"""What both commands share: lists, output, progress, warnings and the exit status."""

import atexit
import csv
import errno
import gc
import io
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter, validators

from gaussianize._user_io import progress
from gaussianize._user_io.errors import Explained, InputError, Remedy

if TYPE_CHECKING:
    import pandas as pd
    from rich.progress import Progress

    from gaussianize._user_io.printing import View

Format = Literal["table", "json", "csv", "markdown", "latex"]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0))]

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 5.0
_YOUNGER_PER_FULL_COLLECTION = 200
_BAD_PATH = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG)
_kept: ContextVar[list[str]] = ContextVar("kept warnings")


def new_app(name: str, summary: str) -> App:
    app = App(
        name=name,
        help=summary,
        version=_version,
        # Plain text spares `--help` the import of a Markdown renderer.
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    app.register_install_completion_command(help="Set up tab completion for your shell.")
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("gaussianize")


def listed(text: str | None) -> list[str] | None:
    """The items of a comma-separated list. An item that holds a comma goes in double quotes."""
    if text is None:
        return None
    fields = next(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True), [])
    if items := [item.strip() for item in fields if item.strip()]:
        return items
    raise InputError(f"Expected a comma-separated list, got {text!r}.")


def names(text: str | None) -> list[str] | None:
    """A comma-separated list of built-in names, in lower case."""
    return listed(text and text.lower())


def tell(message: str) -> None:
    """Say something on standard error, which keeps standard output for results."""
    print(message, file=sys.stderr)


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """A list that gains each warning as it is shown. One that it holds is not shown again."""
    kept: list[str] = []
    token = _kept.set(kept)
    try:
        yield kept
    finally:
        _kept.reset(token)


def _show_warning(text: str) -> None:
    if text not in (kept := _kept.get([])):
        kept.append(text)
        tell(f"warning: {text}")


def show(records: "pd.DataFrame", view: "View", style: Format) -> None:
    from gaussianize._user_io.printing import printable, render

    print(render(records, view, style))
    if style in ("json", "csv"):
        for remark in filter(None, view.remarks):
            tell(printable(remark))


def run(app: App, arguments: Sequence[str] | None) -> int:
    """Run a command. A user's mistake ends in one message and status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file or a pipe in its old code page, which lacks most letters.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    with ExitStack() as stack:
        stack.enter_context(_checked_output())
        stack.enter_context(_few_full_collections())
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *origin, **more: _show_warning(
            _worded(message, app, arguments)
        )
        stack.callback(progress.watcher.reset, progress.watcher.set(_watch))
        # Stopping by an exception lets half-written files be removed.
        earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, earlier)
        try:
            status = app(arguments, exit_on_error=False, print_error=False)
            sys.stdout.flush()
        except BrokenPipeError:
            return 141
        except (InputError, CycloptsError) as error:
            tell(f"error: {_worded(error, app, arguments)}")
            return 2
        except MemoryError:
            tell("error: Out of memory. Use fewer rows, images or queries, or a larger machine.")
            return 2
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            advice = " Check the path." if error.errno in _BAD_PATH else ""
            tell(f"error: {place}{error.strerror or error}.{advice}")
            return 2
    return status if isinstance(status, int) else 0


@contextmanager
def _few_full_collections() -> Iterator[None]:
    """A search of every object for garbage takes 0.1 s once the libraries are loaded.

    Python would make several while they load, and more as it exits, to find nothing of use.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _YOUNGER_PER_FULL_COLLECTION)
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


class _StandardOutput(io.FileIO):
    """Standard output that names itself in an OSError, and drops writes after the first error."""

    _has_failed = False

    def write(self, content: Any, /) -> int:
        try:
            return len(content) if self._has_failed else super().write(content)
        except OSError as error:
            self._has_failed, error.filename = True, "standard output"
            raise


@contextmanager
def _checked_output() -> Iterator[None]:
    """Buffer standard output, since with PYTHONUNBUFFERED a short write raises no error."""
    if (own := sys.stdout) is not sys.__stdout__ or not isinstance(own, io.TextIOWrapper):
        yield
        return
    own.flush()
    buffer = io.BufferedWriter(_StandardOutput(own.fileno(), "w", closefd=False))
    checked = io.TextIOWrapper(buffer, own.encoding, own.errors, line_buffering=True)
    # A console is left alone, since Windows writes to it in a way of its own.
    with redirect_stdout(own if own.isatty() else checked), suppress(OSError), checked:
        yield


def _worded(message: object, app: App, arguments: Sequence[str] | None) -> str:
    """The message with settings spelled as flags, without advice on flags this command lacks."""
    if not (isinstance(message, Explained) and isinstance(message.remedy, Remedy)):
        return str(message)
    command = app.parse_commands(arguments)[1][-1]
    flags = {name for each in command.assemble_argument_collection() for name in each.names}
    if not flags.issuperset(map(_flag, message.remedy.settings)):
        return message.cause
    return f"{message.cause} {message.remedy.spelled(_flag)}"


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def _watch(description: str, total: int) -> AbstractContextManager[progress.Advance]:
    """A bar on a terminal, and a line now and then in a log. Quick work shows neither."""
    return (_bar if sys.stderr.isatty() else _log)(description, total)


@contextmanager
def _log(description: str, total: int) -> Iterator[progress.Advance]:
    done, due = 0, time.monotonic() + _LOG_SECONDS

    def advance(amount: int) -> None:
        nonlocal done, due
        done += amount
        if time.monotonic() > due:
            due = time.monotonic() + _LOG_SECONDS
            of_total = f" of {total:,}" if total else ""
            tell(f"{description}: {done:,.0f}{of_total}")

    yield advance


@contextmanager
def _bar(description: str, total: int) -> Iterator[progress.Advance]:
    done = 0
    bar: Progress | None = None

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    def appear() -> None:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import MofNCompleteColumn, Progress

        nonlocal bar
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        console = Console(stderr=True)
        new = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        new.add_task(escape(description), total=total or None, completed=done)
        bar = new
        bar.start()

    appearance = threading.Timer(_QUIET_SECONDS, appear)
    appearance.daemon = True
    appearance.start()
    try:
        yield advance
    finally:
        appearance.cancel()
        appearance.join()
        if bar is not None:
            bar.stop()
