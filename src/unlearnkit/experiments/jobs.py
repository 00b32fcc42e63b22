"""Run the cells of a long experiment in parallel, and never the same cell twice.

A cell is one call of a function that returns rows. Its rows are kept as JSON, under a hash of the
function, its arguments, this library's source and the versions of the libraries that it uses.
"""

import json
import platform
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from pickle import PickleError
from typing import Any, TypeVar

import cloudpickle
import pandas as pd
import torch
from joblib import Parallel, delayed, parallel_config

from unlearnkit import _STARTED as STARTED
from unlearnkit._core.checks import COUNT, require_extra
from unlearnkit._core.checksums import Fingerprints, checksum
from unlearnkit._core.files import check_outputs, write_atomically
from unlearnkit._core.progress import progress
from unlearnkit._core.sources import cache_folder

Rows = list[dict[str, Any]]
_NO_PART = ("chapter", "edge", "plots")  # in any cell's numbers
_LIBRARIES = (
    *("numpy", "pandas", "scipy", "scikit-learn", "torch", "transformers"),
    *("xgboost", "xgboost-cpu"),
)
Result = TypeVar("Result")


def fingerprint_code(package: Path) -> str:
    """A hash of all that decides a cell's numbers, apart from its function and arguments."""
    checksums, edited = {}, False
    for path in package.rglob("*"):
        name = path.relative_to(package)
        if path.suffix in (".py", ".safetensors") and name.parts[0] not in _NO_PART:
            checksums[name.as_posix()] = checksum(path.read_bytes())
            edited |= STARTED < path.stat().st_mtime <= time.time()
    versions = [each.version for name in _LIBRARIES for each in distributions(name=name)]
    # After an edit the files are not the code that is running, so no other process may match.
    return _hash(platform.python_version_tuple()[:2], versions, checksums, STARTED if edited else 0)


class Runner:
    """Where the cells of a :func:`sweep` run, and where their results are kept.

    Each cell runs on one thread, so its numbers do not depend on where it ran. An interrupted run
    keeps each finished cell. A kept cell is used only for the same data, settings, library
    versions and code, that of your own methods and architectures included.

    Args:
        jobs: How many processes to use. -1 is one for each core.
        cache: The folder for finished cells. By default it is ``sweeps`` in the :ref:`cache
            <data>`, and ``False`` keeps nothing. It can be deleted at any time.
        cluster: A Dask ``Client``, or a scheduler's address, to use in place of local processes.
            That takes the ``dask`` extra. The workers are sent the data, and need the same
            versions of this library and of those it uses, but no shared disk.
    """

    def __init__(
        self, jobs: int = 1, *, cache: str | Path | bool = True, cluster: Any = None
    ) -> None:
        if jobs != -1:
            COUNT.check("jobs, unless it is -1,", jobs)
        if cluster is not None:
            require_extra("dask", "distributed")
        self.jobs, self.cluster = jobs, cluster
        self.folder: Path | None = None
        if cache is not False:
            self.folder = cache_folder() / "sweeps" if cache is True else Path(cache).expanduser()
            check_outputs([self.folder / "cell.json"], [])

    def run(
        self, function: Callable[..., Rows], cells: Sequence[Mapping[str, Any]], description: str
    ) -> pd.DataFrame:
        """Call ``function`` with each cell's keywords, and join the rows in the cells' order."""
        fingerprints, keep = Fingerprints(), self.folder
        try:
            keys = [_hash(CODE, fingerprints((function, cell))) for cell in cells]
        except (TypeError, PickleError, RecursionError) as error:
            keys, keep = list(map(str, range(len(cells)))), None
            if self.folder:
                cause = f"a method refers to something whose changes cannot be seen ({error})"
                warnings.warn(f"No cell will be kept, as {cause}.", stacklevel=3)
        done: dict[str, Any] = {key: _read(keep, key) if keep else None for key in keys}
        to_do = {key: cell for key, cell in zip(keys, cells, strict=True) if done[key] is None}
        for key, found in self._results(function, to_do, fingerprints, description, len(done)):
            done[key] = rows = json.loads(json.dumps(found, default=lambda number: number.item()))
            if keep:
                text = json.dumps({"rows": rows, "check": _hash(key, rows)})
                write_atomically(keep / f"{key}.json", text.encode())
        return pd.DataFrame([row for key in keys for row in done[key]])

    def each(
        self, function: Callable[..., Any], calls: Sequence[Mapping[str, Any]], description: str
    ) -> list[Any]:
        """Call ``function`` with each set of keywords. Its results, as models, are not kept."""
        fingerprints = Fingerprints()
        with suppress(TypeError, PickleError, RecursionError):
            fingerprints((function, calls[:1]))  # which finds the user's modules
        to_do = dict(enumerate(calls))
        found = dict(self._results(function, to_do, fingerprints, description, len(calls)))
        return [found[number] for number in to_do]

    def _results(
        self, function: Any, calls: Mapping[Any, Any], seen: Fingerprints, title: str, total: int
    ) -> Iterator[tuple[Any, Any]]:
        """Each call's key with its result, as it finishes. Of ``total``, the others are done."""
        if not calls:
            return
        with ExitStack() as stack:
            for module in seen.modules:  # a worker's own copy may be older, or missing
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            jobs, client = self.jobs, self.cluster
            if client is not None:
                if isinstance(client, str):
                    from distributed import Client

                    client = stack.enter_context(Client(client, set_as_default=False, timeout=10))
                stack.enter_context(parallel_config("dask", client=client))
                jobs = -1
            pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
            tasks = (delayed(_cell)(_Task(function, **calls[key]), key, CODE) for key in calls)
            yield from progress(pool(tasks), title, total=total, initial=total - len(calls))


class _Task(partial[Rows]):
    """Goes to a worker through cloudpickle, whichever pickler the backend has."""

    def __reduce__(self) -> Any:
        return cloudpickle.loads, (
            cloudpickle.dumps(partial(self.func, *self.args, **self.keywords)),
        )


def _cell(call: Callable[[], Any], key: Any, code: str) -> tuple[Any, Any]:
    if code != CODE:
        raise RuntimeError(
            "A worker has another version of unlearnkit, or of a library that it uses. Install the "
            "same versions everywhere. If you have just edited the code, restart Python."
        )
    with one_thread():
        return key, call()


def _read(folder: Path, key: str) -> Rows | None:
    """A kept cell's rows, or None if there is no file or a damaged one."""
    try:
        kept = json.loads((folder / f"{key}.json").read_bytes())
        rows: Rows = kept["rows"]
        return rows if kept["check"] == _hash(key, rows) else None
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def _hash(*values: Any) -> str:
    return checksum(json.dumps(values, sort_keys=True))


@contextmanager
def one_thread() -> Iterator[None]:
    """Let torch compute on one thread, so that its sums do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def two_at_a_time(
    function: Callable[..., Result], calls: Sequence[tuple[Any, ...]], title: str
) -> list[Result]:
    """Each call's result, in order. If torch is limited to one thread, so is this.

    Only two, since the calls take turns at Python's interpreter between torch's operations.
    """
    workers = min(torch.get_num_threads(), 2)
    with one_thread(), ThreadPoolExecutor(workers) as pool:
        try:
            results = pool.map(lambda call: function(*call), calls)
            return list(progress(results, title, total=len(calls)))
        finally:
            pool.shutdown(cancel_futures=True)  # after an interruption, start no more


CODE = fingerprint_code(Path(__file__).parents[1])
