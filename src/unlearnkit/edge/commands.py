"""What each ``unlearnkit`` command does. The arguments are explained in ``unlearnkit.cli``."""

import json
import sys
from pathlib import Path
from typing import Any

from unlearnkit import edge
from unlearnkit._core.checks import COUNT, require_extra
from unlearnkit._core.files import check_outputs, write_atomically
from unlearnkit.edge.serving import as_json, forget_class as forget_class


def pictures(*, dataset: str, folder: Path, label: str | None, count: int, test: bool) -> int:
    """Write some of a data set as files, to try the other commands on."""
    from unlearnkit import vision
    from unlearnkit.edge.labels import typed_label
    from unlearnkit.vision.data.photos import write_pictures

    COUNT.check("count", count)
    folder = folder.expanduser()
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty. Name a new folder.")
    data = vision.load(dataset)
    split = data.test if test else data.train
    if label is not None:
        split = split[split.labels == typed_label(data.classes, label)]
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
    from unlearnkit.edge.formats.opening import read_model
    from unlearnkit.methods._support.classifier import VALUES
    from unlearnkit.vision.data.photos import list_pictures
    from unlearnkit.vision.networks.storage import require_card
    from unlearnkit.vision.networks.wrapping import read_for

    if model.lower().endswith(".onnx"):
        raise ValueError(f"{model} is ONNX already. Give the model that it was exported from.")
    check_name(out, ".onnx")
    opened, pictures = read_model(model, {}), list_pictures(int8) if int8 else []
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
    _write(report, {"command": command} | measurement.report())
    print(measurement)
    return 0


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
    _write(report, facts | measurement.report())
    print(measurement)
    return 0


def _write(path: Path | None, report: dict[str, Any]) -> None:
    if path:
        write_atomically(path, as_json(report))
