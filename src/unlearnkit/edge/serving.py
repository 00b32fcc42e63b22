"""The ``forget-class`` command: from files to files, with a report of the outcome and its cost."""

import gc
import hashlib
import json
import math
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
_ENDINGS = {  # for each outcome, the exit code and the advice
    "forgotten": (0, ""),
    "hidden": (0, ""),
    "named": (NOT_FORGOTTEN, "raise --learning-rate, or use the default method or --method mask."),
    "recovered": (
        NOT_FORGOTTEN,
        "give more pictures of the class and --others, or retrain the model. --method mask and "
        "--method clue-dependable only hide the class, and whoever has the file can bring it back.",
    ),
    "damaged": (
        DAMAGED,
        "accept that with --max-damage. Regrowing loses less with more --others or --steps. "
        "--method mask loses nothing, but only hides the class.",
    ),
}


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

    for line in _summary(facts, harm):
        print(line)
    print(measurement)
    code, advice = _ENDINGS[facts["outcome"]]
    if advice:
        print(f"unlearnkit: {advice}", file=sys.stderr)
    return code


def _summary(facts: dict[str, Any], harm: "edge.Damage | None") -> list[str]:
    """What happened, for a person."""
    from unlearnkit.vision.unlearning.detectors import ATTACKS

    label = repr(facts["label"])
    shares = (
        f"it was the answer for {facts['before']:.0%} of the pictures, and is now for "
        f"{facts['after']:.0%}"
    )
    lines = {
        "forgotten": [f"Forgot {label}: {shares}.", facts["depth"]],
        "hidden": [f"{label} is hidden: {shares}.", facts["depth"]],
        "named": [f"Did NOT forget {label}: {shares}."],
        "recovered": [f"Did NOT forget {label}: it can be read off the new weights."],
        "damaged": [f"Refused: taking {label} out does too much damage."],
    }[facts["outcome"]]
    if found := facts["attacks"]:
        cells = {n: v if isinstance(v, str) else f"{v:.0%}" for n, v in found.items()}
        listed = "; ".join(f"{ATTACKS[name].lower()}, {cell}" for name, cell in cells.items())
        lines.append(f"Of the pictures, attacks on the weights alone found: {listed}.")
    lines.append(str(harm or "Damage to the other classes was not measured."))
    return [*lines, f"Wrote {facts['out']}." if facts["out"] else "No model was written."]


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

        from unlearnkit.edge import effects, request
        from unlearnkit.edge.labels import typed_label
        from unlearnkit.vision.data.photos import list_pictures
        from unlearnkit.vision.networks.storage import require_card
        from unlearnkit.vision.networks.wrapping import read_for
        from unlearnkit.vision.unlearning.detectors import NOT_APPLICABLE
        from unlearnkit.vision.unlearning.methods import resolve

        torch.set_num_threads(threads or torch.get_num_threads())
        resolve(method, settings)
        estimated = method == "regrow" or request.is_hiding(method, settings)
        if not (others or estimated or max_damage == 100):
            raise ValueError(
                f"The damage of {method} cannot be told from pictures of one class. Give --others "
                "FOLDER, with pictures of the other classes, or accept any with --max-damage 100."
            )
        pictures, spare = list_pictures(images), list_pictures(others) if others else []
        opened = edge.open_model(model, **stated)
        original, card, targets = opened.model, require_card(opened.model), opened.targets(out)
        index = typed_label(card.classes, label)
        gone = [*card.forgotten, index]
        truth = effects.choose_others(others, spare, card, gone) if others else {}
        check_outputs([*targets, report], [*opened.sources, *pictures, *spare, *inputs])
        request.check_method(original, method, settings, has_others=bool(others))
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
    with phase("forget", f"Taking out {card.classes[index]!r}"):
        known = None if None in labels or not labels else torch.tensor(labels)
        given = settings | {"others": tests, "other_labels": known}
        outcome = edge.forget_class(original, floats, index, method=method, seed=seed, **given)
    harm, checksums = outcome.damage, {}
    if _word(outcome, method, max_damage) in ("forgotten", "hidden"):
        with phase("write", "Writing the model, and trying it"):
            contents = opened.pack(outcome.model)
            outputs = opened.run(contents, request.to_try(floats))
            after = max(request.share_named(outputs, each, opened.threshold) for each in gone)
            outcome = outcome._replace(after=after)
            for file, content in zip(targets, contents, strict=True) if outcome.forgotten else ():
                write(file, content)
                checksums[file.name] = hashlib.sha256(content).hexdigest()
    facts = {
        "model": model,
        "out": str(out) if checksums else None,
        "sha256": checksums,
        "label": card.classes[index],
        "index": index,
        "outcome": _word(outcome, method, max_damage),
        "forgotten": bool(checksums),
        "before": outcome.before,
        "after": outcome.after,
        "attacks": {n: NOT_APPLICABLE if math.isnan(v) else v for n, v in outcome.attacks.items()},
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


def _word(outcome: "edge.Outcome", method: str, max_damage: float) -> str:
    """Which of the endings a request has come to."""
    if not outcome.forgotten:
        return "named" if outcome._replace(after=0).forgotten else "recovered"
    if outcome.damage and outcome.damage.points > max_damage + 1e-9:
        return "damaged"
    return "forgotten" if method == "regrow" else "hidden"
