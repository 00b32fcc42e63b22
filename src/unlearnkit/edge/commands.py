"""What each command for classes does. The arguments are explained in ``unlearnkit.cli``."""

import gc
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unlearnkit import __version__, edge
from unlearnkit._core.checks import Count, Range, Seed, require_extra, validated
from unlearnkit._core.files import check_outputs, write_atomically, writing_together
from unlearnkit.edge.measuring.protocol import NOT_MEASURED, own_peak_mb, thread_limit

NOT_FORGOTTEN, DAMAGED = 3, 4
FEW = 5  # pictures: the fewest that the book has tried
_SHARES = "it was the answer for {before:.0%} of the pictures, and is now for {after:.0%}"
_ENDINGS = {  # for each outcome: the exit code, what is said of the report's facts, and the advice
    "forgotten": (0, "Forgot {label!r}: {shares}.\n{depth}", ""),
    "hidden": (0, "{label!r} is hidden: {shares}.\n{depth}", ""),
    "named": (
        NOT_FORGOTTEN,
        "Did NOT forget {label!r}: {shares}.",
        "raise --learning-rate, or use the default method or --method mask.",
    ),
    "recovered": (
        NOT_FORGOTTEN,
        "Did NOT forget {label!r}: it can be read off the new weights.",
        "give real pictures of the other classes as --others FOLDER, or more of them, or retrain "
        "the model. --method mask and --method clue-dependable only hide the class, and whoever "
        "has the file can bring it back.",
    ),
    "damaged": (
        DAMAGED,
        "Refused: taking {label!r} out does too much damage.",
        "accept that with --max-damage. Regrowing loses less with more --others or --steps. "
        "--method mask loses nothing, but only hides the class.",
    ),
}


def forget_class(*, report: Path | None, threads: int | None, meter: str, **request: Any) -> int:
    """Serve one request, and report its outcome and cost."""
    os.environ.update(thread_limit(threads))
    source = edge.find_meter(meter)
    logs = [source.path] if isinstance(source, edge.MeterLog) else []
    with writing_together() as write:
        with source.recording():
            started, clock, cpu = time.time(), time.perf_counter(), time.process_time()
            facts, harm = _serve(write, report, threads, logs, **request)
            wall = time.perf_counter() - clock
        cost = edge.Cost(started, wall, time.process_time() - cpu, own_peak_mb()).metered(source)
        measurement = edge.Measurement((cost,), edge.machine(), threads)
        if report:
            write(report, as_json(facts | measurement.report()))

    from unlearnkit.vision.unlearning.detectors import ATTACKS

    code, headline, advice = _ENDINGS[facts["outcome"]]
    print(headline.format(shares=_SHARES.format(**facts), **facts))
    if found := facts["attacks"]:
        cells = {n: v if isinstance(v, str) else f"{v:.0%}" for n, v in found.items()}
        listed = "; ".join(f"{ATTACKS[name].lower()}, {cell}" for name, cell in cells.items())
        print(f"Of the pictures, attacks on the weights alone found: {listed}.")
    print(harm or "Damage to the other classes was not measured.")
    print(f"Wrote {facts['out']}." if facts["out"] else "No model was written.")
    print(measurement)
    if advice:
        print(f"unlearnkit: {advice}", file=sys.stderr)
    return code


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


@validated
def _serve(
    write: Callable[[Path, bytes], None],
    report: Path | None,
    threads: int | None,
    logs: list[Path],
    *,
    model: str,
    images: Path,
    label: str,
    out: Path,
    method: str,
    seed: Seed,
    skip_damaged: bool,
    others: Path | None,
    max_damage: float,
    **options: Any,
) -> tuple[dict[str, Any], "edge.Damage | None"]:
    Range(0, 100).check("--max-damage", max_damage)
    stated = {name: options.pop(name) for name in ("classes", "size", "mean", "std")}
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

        from unlearnkit._core.checksums import checksum  # NumPy must load after the thread limit
        from unlearnkit.edge import effects, request
        from unlearnkit.vision.data.images import class_index
        from unlearnkit.vision.networks.storage import require_card
        from unlearnkit.vision.networks.wrapping import read_for
        from unlearnkit.vision.photos import list_pictures
        from unlearnkit.vision.unlearning.detectors import NOT_APPLICABLE
        from unlearnkit.vision.unlearning.methods import is_hiding, resolve

        torch.set_num_threads(threads or torch.get_num_threads())
        resolve(method, settings)
        estimated = method == "regrow" or is_hiding(method, settings)
        if not (others or estimated or max_damage == 100):
            raise ValueError(
                f"The damage of {method} cannot be told from pictures of one class. Give --others "
                "FOLDER, with pictures of the other classes, or accept any with --max-damage 100."
            )
        pictures, spare = list_pictures(images), list_pictures(others) if others else []
        opened = edge.open_model(model, **stated)
        original, card, targets = opened.model, require_card(opened.model), opened.targets(out)
        index = class_index(card.classes, label)
        gone = [*card.forgotten, index]
        truth = effects.choose_others(others, spare, card, gone) if others else {}
        check_outputs([*targets, report], [*opened.sources, *pictures, *spare, *logs])
        request.check_method(original, method, settings, has_others=bool(others))
    with phase("read", f"Reading {len(pictures) + len(truth):,} pictures"):
        skipped: list[str] = []
        tolerated = skipped if skip_damaged else None
        floats = read_for(original, pictures, tolerated)
        tests = read_for(original, list(truth), tolerated) if truth else None
        labels = [truth[file] for file in truth if not any(f" {file}: " in e for e in skipped)]
        for message in skipped:
            print(f"Warning: {message}", file=sys.stderr)
        if len(floats) < FEW:
            print(
                f"Warning: With under {FEW} pictures, others of the class may still be recognised.",
                file=sys.stderr,
            )
    with phase("forget", f"Taking out {card.classes[index]!r}"):
        known = None if None in labels or not labels else torch.tensor(labels)
        outcome = edge.forget_class(
            original,
            floats,
            index,
            method=method,
            others=tests,
            other_labels=known,
            seed=seed,
            **settings,
        )
    harm, checksums = outcome.damage, {}
    if _ending(outcome, method, max_damage) in ("forgotten", "hidden"):
        with phase("write", "Writing the model, and trying it"):
            contents = opened.pack(outcome.model)
            outputs = opened.run(contents, request.to_try(floats))
            after = max(request.share_named(original, outputs, each) for each in gone)
            outcome = outcome._replace(after=after)
            if outcome.forgotten:
                for file, content in zip(targets, contents, strict=True):
                    write(file, content)
                    checksums[file.name] = checksum(content)
    facts = {
        "model": model,
        "out": str(out) if checksums else None,
        "sha256": checksums,
        "label": card.classes[index],
        "index": index,
        "outcome": _ending(outcome, method, max_damage),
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


def _ending(outcome: "edge.Outcome", method: str, max_damage: float) -> str:
    """Which of the endings a request has come to."""
    from unlearnkit.edge.request import survives

    if not survives(outcome.attacks):
        return "recovered"
    if not outcome.forgotten:
        return "named"
    if outcome.damage and outcome.damage.points > max_damage + 1e-9:
        return "damaged"
    return "forgotten" if method == "regrow" else "hidden"


@validated
def pictures(*, dataset: str, folder: Path, label: str | None, count: Count, test: bool) -> int:
    """Write some of a data set as files, to try the other commands on."""
    from unlearnkit import vision
    from unlearnkit.vision.data.images import class_index
    from unlearnkit.vision.photos import write_pictures

    folder = folder.expanduser()
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty. Name a new folder.")
    data = vision.load(dataset)
    split = data.test if test else data.train
    if label is not None:
        split = split[split.labels == class_index(data.classes, label)]
    split = split.sample(count, 0)
    for index in split.labels.unique().tolist():
        place = folder / Path(data.classes[index]).name if label is None else folder
        write_pictures(split[split.labels == index].images, place)
    print(f"Wrote {len(split):,} pictures of {data.name} to {folder}.")
    return 0


def export(*, model: str, out: Path, int8: Path | None) -> int:
    """Write a model as ONNX, and say how closely the file follows it."""
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    import torch

    from unlearnkit.edge.formats.base import check_name
    from unlearnkit.methods.classifier import VALUES
    from unlearnkit.vision.networks.storage import require_card
    from unlearnkit.vision.networks.wrapping import read_for
    from unlearnkit.vision.photos import list_pictures

    if model.lower().endswith(".onnx"):
        raise ValueError(f"{model} is ONNX already. Give the model that it was exported from.")
    check_name(out, ".onnx")
    opened, pictures = edge.open_model(model), list_pictures(int8) if int8 else []
    original, shape = opened.model, torch.Size(require_card(opened.model).image_shape)
    check_outputs([out], [*opened.sources, *pictures])
    if pictures:
        images = read_for(original, pictures)
    else:
        count = min(32, max(2, VALUES // shape.numel()))
        images = torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))
    print("Exporting ...", file=sys.stderr, flush=True)
    match = edge.export_onnx(original, out, images, int8=bool(pictures))
    print(
        f"Wrote {out}. On {len(images):,} {'pictures' if pictures else 'images of noise'} it gives "
        f"the model's answer for {match['agreement']:.1%}, and no probability is off by over "
        f"{match['difference']:.2g}."
    )
    return 0


def measure(
    *, command: list[str], runs: int, threads: int | None, meter: str, report: Path | None
) -> int:
    """Measure a command, which must not name the report's file itself."""
    check_outputs([report], map(Path, [meter, *command]))
    measurement = edge.measure(command, runs=runs, threads=threads, meter=meter)
    return _show(measurement, {"command": command}, report)


def energy(*, earlier: Path, log: Path, report: Path | None) -> int:
    """Give the runs of an earlier report their energy."""
    check_outputs([report], [earlier, log])
    try:
        facts = json.loads(earlier.read_bytes())
    except ValueError as error:
        raise ValueError(f"{earlier} is not JSON ({error}). Give a file of --report.") from None
    measurement = edge.Measurement.from_report(facts).metered(edge.MeterLog(log))
    for run in measurement.runs:
        if run.energy_j is None:
            raise ValueError(f"No energy: {run.meter}. Check the meter's clock and rate.")
    return _show(measurement, facts, report)


def _show(measurement: "edge.Measurement", facts: dict[str, Any], report: Path | None) -> int:
    if report:
        write_atomically(report, as_json(facts | measurement.report()))
    print(measurement)
    return 0
