"""Run notebooks through papermill, several at a time, each in a folder of its own."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from traitlets.config import Config

from unlearnkit._core.files import write_atomically

ALONE = {"edge"}  # it measures time and memory


@dataclass(frozen=True)
class Task:
    """A chapter's notebook or text, and where its run goes if it gets to the end."""

    label: str
    source: Path
    target: Path
    parameters: dict[str, Any] = field(default_factory=dict)
    finish: Callable[[nbformat.NotebookNode], nbformat.NotebookNode] | None = None
    """Makes what is written out of the finished run."""


def run_all(tasks: Sequence[Task], jobs: int) -> Iterator[tuple[Task, bool]]:
    """Run ``jobs`` tasks at a time on one thread each, and then those that must run alone.

    Prints a line as each ends, and yields it with whether it succeeded. Load the data first: the
    notebooks download nothing.
    """
    environment = {"UNLEARNKIT_OFFLINE": "1", "TQDM_DISABLE": "1"}
    for name in ("UNLEARNKIT_DATA", "UNLEARNKIT_CACHE"):  # the notebooks run in another folder
        if os.environ.get(name):
            environment[name] = str(Path(os.environ[name]).expanduser().resolve())
    together = [task for task in tasks if task.source.stem not in ALONE]
    alone = [task for task in tasks if task.source.stem in ALONE]
    count = 0
    for batch, workers, threads in ((together, jobs, {"OMP_NUM_THREADS": "1"}), (alone, 1, {})):
        pool = ProcessPoolExecutor(workers, get_context("spawn"))
        try:
            runs = {pool.submit(run, task, environment | threads): task for task in batch}
            for done in as_completed(runs):
                count, error = count + 1, done.exception()
                outcome = f"failed\n{error}" if error else f"{done.result():.0f} s"
                print(f"[{count}/{len(tasks)}] {runs[done].label}: {outcome}", flush=True)
                yield runs[done], error is None
        finally:
            pool.shutdown(cancel_futures=True)


def run(task: Task, environment: dict[str, str]) -> float:
    """Run one task, strip what papermill adds to its metadata, and return the seconds it took."""
    os.environ.update(environment)  # for the kernel
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as private:
        draft = Path(private) / task.target.name
        nbformat.write(jupytext.read(task.source), draft)
        # Unix sockets, where there are any: ipykernel warns that its TCP traffic is unencrypted.
        sockets = {"transport": "ipc", "ip": f"{private}/kernel"} if os.name == "posix" else {}
        notebook = papermill.execute_notebook(
            draft,
            None,
            task.parameters,
            cwd=private,
            progress_bar=False,
            config=Config(KernelManager=sockets),
            coalesce_streams=True,  # or a slow moment would split a line between two outputs
        )
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    } | ({"parameters": task.parameters} if task.parameters else {})
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {
            key: value
            for key, value in cell.metadata.items()
            if key in ("tags", "mystnb") and value
        }
    notebook = task.finish(notebook) if task.finish else notebook
    write_atomically(task.target, f"{nbformat.writes(notebook)}\n".encode())
    return time.perf_counter() - start
