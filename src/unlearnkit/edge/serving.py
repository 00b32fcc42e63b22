"""The ``forget-class`` command: from files to files, with a report of the outcome and its cost."""

import gc
import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unlearnkit import __version__, edge
from unlearnkit._core.checks import SEED, Range
from unlearnkit._core.files import check_outputs, writing_together
from unlearnkit.edge.cost import NOT_MEASURED, own_peak_mb, thread_limit

NOT_FORGOTTEN, DAMAGED = 3, 4
FEW = 5  # pictures: the fewest that the book has tried


def forget_class(*, report: Path | None, threads: int | None, meter: str, **request: Any) -> int:
    """Serve one request, and report its outcome and cost."""
    os.environ.update(thread_limit(threads))
    source = edge.find_meter(meter)
    if isinstance(source, edge.MeterLog):
        request["inputs"] = [source.path]
    with writing_together() as write:
        with source.recording():
            started, clock, cpu = time.time(), time.perf_counter(), time.process_time()
            facts, harm = _serve(write, report=report, threads=threads, **request)
            wall = time.perf_counter() - clock
        cost = edge.Cost(started, wall, time.process_time() - cpu, own_peak_mb()).metered(source)
        measurement = edge.Measurement((cost,), edge.machine(), threads)
        if report:
            write(report, as_json(facts | measurement.report()))

    print(
        f"{'Forgot' if facts['forgotten'] else 'Did NOT forget'} {facts['label']!r}: it was the "
        f"answer for {facts['before']:.0%} of the pictures, and is now for {facts['after']:.0%}."
    )
    print(facts["depth"])
    print(harm or "Damage to the other classes was not measured. --others FOLDER measures it.")
    print(f"Wrote {facts['out']}." if facts["out"] else "No model was written.")
    print(measurement)
    if not facts["forgotten"]:
        print("unlearnkit: raise --learning-rate, or use the default method.", file=sys.stderr)
        return NOT_FORGOTTEN
    if not facts["out"]:
        print(
            f"unlearnkit: the other classes lost {facts['damage']['points']:.1f} points. Use the "
            "default method, or accept that with --max-damage.",
            file=sys.stderr,
        )
    return 0 if facts["out"] else DAMAGED


def as_json(report: dict[str, Any]) -> bytes:
    """A report's file."""
    return f"{json.dumps(report, indent=2)}\n".encode()


@contextmanager
def _uncollected() -> Iterator[None]:
    """Imports make millions of lasting objects, and searching them for garbage takes a second."""
    cold = gc.isenabled() and "torch" not in sys.modules
    if cold:
        gc.disable()
    try:
        yield
    finally:
        if cold:
            gc.freeze()
            gc.enable()


def _serve(
    write: Callable[[Path, bytes], None],
    *,
    model: str,
    images: Path,
    label: str,
    out: Path,
    report: Path | None,
    method: str,
    seed: int,
    threads: int | None,
    skip_damaged: bool,
    others: Path | None = None,
    max_damage: float = 5.0,
    inputs: Iterable[Path] = (),
    **options: Any,
) -> tuple[dict[str, Any], "edge.Damage | None"]:
    SEED.check("seed", seed)
    Range(0, 100).check("--max-damage", max_damage)
    stated = {name: options.pop(name, None) for name in ("classes", "size", "mean", "std")}
    settings = {name: value for name, value in options.items() if value is not None}
    phases: dict[str, dict[str, Any]] = {}

    @contextmanager
    def phase(name: str, doing: str) -> Iterator[None]:
        print(f"{doing} ...", file=sys.stderr, flush=True)
        start = time.perf_counter()
        yield
        phases[name] = {"wall_s": time.perf_counter() - start, "peak_mb": own_peak_mb()}

    with phase("start", "Loading torch and the model"), _uncollected():
        import torch

        from unlearnkit.edge import effects
        from unlearnkit.edge.request import typed_label
        from unlearnkit.vision.data.photos import list_pictures
        from unlearnkit.vision.networks.storage import require_card
        from unlearnkit.vision.networks.wrapping import read_for
        from unlearnkit.vision.unlearning.methods import resolve

        torch.set_num_threads(threads or torch.get_num_threads())
        resolve(method, settings)
        pictures, spare = list_pictures(images), list_pictures(others) if others else []
        opened = edge.open_model(model, **stated)
        original, card, targets = opened.model, require_card(opened.model), opened.targets(out)
        index = typed_label(card.classes, label)
        gone = [*card.forgotten, index]
        truth = effects.choose_others(others, spare, card.classes, gone) if others else {}
        check_outputs([*targets, report], [*opened.sources, *pictures, *spare, *inputs])
    with phase("read", f"Reading {len(pictures) + len(truth):,} pictures"):
        skipped: list[str] = []
        floats = read_for(original, pictures, skipped if skip_damaged else None)
        tests = (
            read_for(original, list(truth), skipped if skip_damaged else None) if truth else None
        )
        labels = [truth[file] for file in truth if not any(f" {file}: " in e for e in skipped)]
        few = [f"With under {FEW} pictures, others of the class may still be recognised."]
        for message in skipped + few * (len(floats) < FEW):
            print(f"Warning: {message}", file=sys.stderr)
    with phase("forget", f"Forgetting {card.classes[index]!r}"):
        outcome = edge.forget_class(original, floats, index, method=method, seed=seed, **settings)
    harm, checksums = None, {}
    if tests is not None:
        with phase("damage", "Measuring the damage"):
            known = None if None in labels else torch.tensor(labels)
            harm = edge.damage(original, outcome.model, tests, known)
    if outcome.forgotten and not (harm and harm.points > max_damage + 1e-9):
        with phase("write", "Writing the model"):
            for file, content in zip(targets, opened.pack(outcome.model), strict=True):
                write(file, content)
                checksums[file.name] = hashlib.sha256(content).hexdigest()
    facts = {
        "model": model,
        "out": str(out) if checksums else None,
        "sha256": checksums,
        "label": card.classes[index],
        "index": index,
        "forgotten": outcome.forgotten,
        "before": outcome.before,
        "after": outcome.after,
        "depth": effects.depth(original, outcome.model, method),
        "damage": harm._asdict() | {"points": harm.points} if harm else NOT_MEASURED,
        "forgotten_earlier": [card.classes[each] for each in card.forgotten],
        "pictures": len(floats),
        "skipped": skipped,
        "method": method,
        "settings": settings | {"seed": seed},
        "versions": {"unlearnkit": __version__, "torch": torch.__version__},
        "phases": phases,
    }
    return facts, harm
