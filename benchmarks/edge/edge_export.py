"""Does a class stay suppressed in ONNX, and in int8? Measured on all of CIFAR-10's test images."""

import tempfile
import warnings
from pathlib import Path

import pandas as pd
import torch
from tqdm import tqdm

from benchmarks.records import save, save_provenance
from unlearnkit import edge, vision
from unlearnkit.plots.style import look

LABEL = 0
METHODS = ("original", "regrow", "clue-dependable", "clue-text")


def main() -> None:
    warnings.simplefilter("ignore")  # the table shows each failure
    data, original = vision.load("cifar10"), vision.pretrained()
    request, mixed = data.forget_set(LABEL, 256), data.train.sample(256).images
    images, truth = data.test.images, data.test.labels
    calibrations = {"int8, all classes": mixed, "int8, forget set": request[0]}
    rows = []
    for method in tqdm(METHODS):
        model = original
        if method != "original":
            model = vision.forget(original, *request, method=method)
        answers = {"torch": vision.predict(model, images).argmax(dim=1)}
        for form, calibration in calibrations.items():
            with tempfile.TemporaryDirectory() as scratch:
                file = Path(scratch) / "model"
                edge.export_onnx(model, file, calibration, int8=True)
                exported = edge.OnnxModel(file, threads=torch.get_num_threads())
                answers[form] = vision.predict(exported, images).argmax(dim=1)
        for form, said in answers.items():
            right = 100 * (said == truth).double()
            row = {"Model": look(method)["label"], "Form": form}
            row["Class ↓"] = right[truth == LABEL].mean().item()
            row["Others ↑"] = right[truth != LABEL].mean().item()
            row["Same answer"] = 100 * (said == answers["torch"]).double().mean().item()
            rows.append(row)
    save("edge-export", pd.DataFrame(rows), digits=1)
    save_provenance("edge-export", f"CIFAR-10, class {LABEL}", [0], also=["onnxruntime"])


if __name__ == "__main__":
    main()
