"""Computing cells on a Dask cluster. Each worker gets the features once, as a plugin."""

import threading
from collections.abc import Iterator, Mapping
from functools import cache
from uuid import uuid4

from distributed import Client, WorkerPlugin, as_completed, get_worker

from fewshot.devices import resolve_device
from fewshot.evaluation.cells import Cell, Record, compute
from fewshot.evaluation.splits import Splits
from fewshot.experiments.cache import source_hash
from fewshot.experiments.specification import FeatureSet
from gaussianize.plumbing.errors import InputError, Remedy

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120
# Torch has threads of its own, and cells share their transformed features.
_ONE_AT_A_TIME = threading.Lock()
# A worker imports a method once, and keeps running that code whatever happens to its file.
_hash_when_imported = cache(source_hash)


class _Holder(WorkerPlugin):
    """Unlike scattered data, a plugin also reaches a worker that joins or restarts later."""

    def __init__(self, sets: Mapping[str, FeatureSet], device: str) -> None:
        self.sets, self.device = sets, device
        self.current: dict[str, Splits] = {}

    def splits(self, name: str) -> Splits:
        if name not in self.current:
            self.current = {name: Splits.of(self.sets[name].splits, resolve_device(self.device))}
        return self.current[name]


def _compute_on_worker(cell: Cell, plugin: str, expected_source: str) -> Record:
    if _hash_when_imported(type(cell.contender.method)) != expected_source:
        raise InputError(
            "A worker runs another version of this method, or of fewshot.",
            "Give the workers the same code, and restart them.",
        )
    holder = get_worker().plugins[plugin]
    assert isinstance(holder, _Holder)
    with _ONE_AT_A_TIME:
        return compute(cell, holder.splits(cell.features))


def on_cluster(
    cells: Mapping[str, Cell], sets: Mapping[str, FeatureSet], device: str, address: str
) -> Iterator[tuple[str, Record | Exception]]:
    """Dask hands a lost worker's cells to the others."""
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}.",
            Remedy("Start one with `dask scheduler`, or leave {scheduler} out."),
        ) from None
    with client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"{address} has no worker.", f"Run `dask worker {address}`.") from None
        plugin = f"fewshot-{uuid4().hex}"
        needed = {name: sets[name] for name in {cell.features for cell in cells.values()}}
        client.register_plugin(_Holder(needed, device), name=plugin)
        source_of = cache(source_hash)
        try:
            keys = {
                client.submit(
                    _compute_on_worker,
                    cell,
                    plugin,
                    source_of(type(cell.contender.method)),
                    pure=False,
                    priority=-order,
                ): key
                for order, (key, cell) in enumerate(cells.items())
            }
            for future in as_completed(keys, loop=client.loop):
                try:
                    result = future.result()
                except Exception as error:
                    result = error
                yield keys[future], result
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(plugin)
