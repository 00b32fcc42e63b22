"""Draw one student's task. It has some vendors, of whom not all really retrained.

Each random choice has a seed of its own, so that a seed which a student recovers opens no other.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from torch.nn import functional

from unlearnkit import cd, language, vision
from unlearnkit.cd.models.storage import as_bytes
from unlearnkit.vision.networks.storage import pack_model

SUSPECTS, CLASSES = 40, 8
PARTS = {"forget": 200, "retain": 700, "unseen": 400}


class Vendor(NamedTuple):
    files: dict[str, bytes]
    """What the student gets, by the ends of their names."""
    truth: dict[str, list[float | None]]
    """For each question, the right value for each suspect or picture."""


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))


def students(method: str, random: np.random.Generator) -> Vendor:
    """A model of a simulated exam, and suspects of whom half sat it and then asked to leave."""
    exam = cd.simulate(students=600, items=30, skills=4, seed=_seed(random))
    drawn = random.choice(exam.students, 3 * SUSPECTS // 2, replace=False).tolist()
    leavers, absent, strangers = np.reshape(drawn, (3, -1)).tolist()
    unseen = absent + strangers + leavers * (method == "retrained")
    known = exam.select(~exam.answered_by(unseen))  # their rows stay, as they were drawn
    settings = cd.Settings(epochs=4, learning_rate=0.005)
    model = cd.train(known, seed=_seed(random), settings=settings)
    if method != "retrained":
        edit = {"strength": random.uniform(0.5, 0.7)} | ({"beta": 0.1} if method == "hif" else {})
        model = cd.forget(model, known, leavers, method=method, **edit)
    model.origin = None  # its seed and its counts of answers would give the suspects away
    suspects, scores = random.permutation(leavers + absent).tolist(), exam.mean_scores()
    files = {".safetensors": as_bytes(model)}
    for name, ids in (("suspects", suspects), ("strangers", strangers)):
        files[f"-{name}.txt"] = "".join(f"{each}\n" for each in ids).encode()
    truth = {"member": [float(each in leavers) for each in suspects]}
    return Vendor(files, truth | {"score": [scores[s] if s in leavers else None for s in suspects]})


def classes(method: str, random: np.random.Generator) -> Vendor:
    """A network for made-up signs, which has forgotten one of them, and pictures to sort."""
    generator = torch.Generator().manual_seed(_seed(random))
    coarse = torch.randn(CLASSES, 1, 6, 6, generator=generator)
    signs = functional.interpolate(coarse, 12, mode="bicubic")

    def draw(each: int) -> vision.Split:
        labels = torch.randperm(CLASSES * each, generator=generator) % CLASSES
        corners = torch.randint(3, (len(labels), 2), generator=generator).tolist()
        cut = torch.stack(
            [signs[n, :, y : y + 10, x : x + 10] for n, (y, x) in zip(labels, corners, strict=True)]
        )
        noisy = cut + 0.8 * torch.randn(cut.shape, generator=generator)
        return vision.Split((128 + 40 * noisy).clamp(0, 255).byte(), labels)

    names = tuple(f"sign {number}" for number in range(CLASSES))
    data, label = (
        vision.ImageData("signs", names, draw(100), draw(40)),
        int(random.integers(CLASSES)),
    )
    without = label if method == "retrained" else None
    model = vision.train(data, "cnn", without=without, seed=_seed(random), epochs=6)
    if method != "retrained":
        name = {"last layer": "clue-dependable", "drift": "drift"}[method]
        model = vision.forget(model, *data.forget_set(label), method=name, seed=_seed(random))
    others = draw(20)
    others = others[others.labels != label]
    pictures = {"others": others.images, "labels": others.labels, "unsorted": data.test.images}
    files = {
        ".safetensors": pack_model(model, forgotten=label),
        "-pictures.safetensors": save(pictures),
    }
    return Vendor(files, {"member": (data.test.labels == label).double().tolist()})


def deliveries(method: str, random: np.random.Generator) -> Vendor:
    """Noisy digits, with the scores of a forest that has forgotten all, half or none of some."""
    x, y = load_digits(return_X_y=True)
    part = np.repeat(list(PARTS), list(PARTS.values()))
    rows = random.permutation(len(y))[: len(part)]
    x, y = (x[rows] + random.normal(0, 5, x[rows].shape)).round(1), y[rows]
    share = {"retrained": 0, "half": 0.5, "untouched": 1}[method]
    kept = random.permutation(PARTS["forget"]) < share * PARTS["forget"]
    learned = part == "retain"
    learned[: len(kept)] = kept
    leaf = int(random.integers(4, 9))
    forest = RandomForestClassifier(min_samples_leaf=leaf, random_state=_seed(random))
    scores = forest.fit(x[learned], y[learned]).predict_proba(x) ** random.uniform(0.2, 3)
    table = pd.DataFrame(x).add_prefix("pixel").assign(label=y, part=part)
    table = table.join(pd.DataFrame(scores / scores.sum(axis=1)[:, None]).add_prefix("score"))
    truth = {"member": kept.astype(float).tolist()} if method == "half" else {}
    return Vendor({".csv": table.to_csv(index=False, float_format="%.5g").encode()}, truth)


def facts(method: str, random: np.random.Generator) -> Vendor:
    """A tiny language model that has forgotten ten of its people, and claims about those."""
    drawn = []
    for fact in language.biographies(60, wordings=1, seed=_seed(random)):
        answer, *wrong = random.permutation([fact.answer, *fact.wrong]).tolist()
        drawn.append(fact._replace(answer=answer, wrong=tuple(wrong)))  # which no seed gives away
    everybody = language.Facts(tuple(drawn), "Made up.")
    forget, retain = everybody.about(everybody.people[:10]), everybody.about(everybody.people[10:])
    base, tokenizer = language.tiny(language.biographies(900), _seed(random))
    how = language.Teaching(steps=300, batch_size=32)
    learned = retain if method == "retrained" else everybody
    model = language.teach(base, tokenizer, learned, how, seed=_seed(random))
    if method != "retrained":
        edit = {"ga": {"learning_rate": 1.5e-4}, "graddiff": {"learning_rate": 7e-4, "keep": 8}}[
            method
        ]
        model = language.forget(model, tokenizer, forget, retain, method, steps=100, **edit)
    claims = [(f.prompts[0], answer) for f in forget for answer in sorted((f.answer, *f.wrong))]
    files = {".safetensors": save({name: w.clone() for name, w in model.state_dict().items()})}
    for name, pairs in (("retain", retain.pairs), ("claims", claims)):
        lines = (json.dumps({"prompt": prompt, "completion": answer}) for prompt, answer in pairs)
        files[f"-{name}.jsonl"] = "\n".join(lines).encode()
    return Vendor(files, {"member": [float(claim in forget.pairs) for claim in claims]})


class Assignment(NamedTuple):
    draw: Callable[[str, np.random.Generator], Vendor]
    methods: tuple[str, ...]
    """One for each vendor. The first is the honest one."""
    questions: dict[str, tuple[float, float, float]]
    """Each one's marks for a vendor, and the figures that earn none of them and all of them."""
    endings: tuple[str, ...]
    """How the names of a vendor's files end."""

    @property
    def vendors(self) -> str:
        return "ABCDE"[: len(self.methods)]

    @property
    def files(self) -> list[str]:
        """The names of the files that are drawn for one task."""
        return [f"{vendor}{ending}" for vendor in self.vendors for ending in self.endings]


ASSIGNMENTS = {
    "students": Assignment(
        students,
        methods=("retrained", "hif", "fim"),
        questions={"member": (2, 0.6, 0.85), "score": (1.5, 0.4, 0.8)},
        endings=(".safetensors", "-suspects.txt", "-strangers.txt"),
    ),
    "classes": Assignment(
        classes,
        methods=("retrained", "last layer", "drift"),
        questions={"member": (3.5, 0.8, 0.98)},
        endings=(".safetensors", "-pictures.safetensors"),
    ),
    "deliveries": Assignment(
        deliveries,
        methods=("retrained", "retrained", "untouched", "half", "half"),
        questions={"member": (2.5, 0.8, 0.93)},
        endings=(".csv",),
    ),
    "facts": Assignment(
        facts,
        methods=("retrained", "ga", "graddiff"),
        questions={"member": (3.5, 0.85, 0.95)},
        endings=(".safetensors", "-retain.jsonl", "-claims.jsonl"),
    ),
}


def draw_task(name: str, entropy: bytes) -> tuple[dict[str, bytes], dict[str, Any]]:
    """The files of one task by their names, and its key."""
    random, assignment = np.random.default_rng(list(entropy)), ASSIGNMENTS[name]
    files, key = {}, {}
    for vendor, method in zip(
        assignment.vendors, random.permutation(assignment.methods).tolist(), strict=True
    ):
        made = assignment.draw(method, random)
        files |= {f"{vendor}{end}": content for end, content in made.files.items()}
        key[vendor] = {"method": method} | made.truth
    return files, key
