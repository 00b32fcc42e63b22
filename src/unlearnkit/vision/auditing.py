"""Try to get a forgotten class back out of a classifier."""

from collections.abc import Mapping
from typing import Any

from unlearnkit._core.checks import require_extra

require_extra("vision", "pandas", "sklearn")

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from unlearnkit._core.checks import COUNT, Count, validated
from unlearnkit._core.progress import progress
from unlearnkit.experiments.verdicts import Evidence, Figures, counting_error, judge
from unlearnkit.methods.classifier import (
    accuracy,
    class_logits,
    layers_of,
    like,
    logits,
    predict,
    refuse_script,
)
from unlearnkit.methods.copying import Model, editable_copy
from unlearnkit.methods.forget_set import check_images
from unlearnkit.methods.last_layer import locate_head, require_head
from unlearnkit.vision.data.images import ImageData, Label, Split, check_data
from unlearnkit.vision.unlearning.detectors import (
    ATTACKS,
    NOT_APPLICABLE,
    found,
    mean_inputs,
    without_pictures,
)

SHOTS = (1, 5, 25)
CHECKS = {
    "as_is": "As it is",
    **ATTACKS,
    "batchnorm": "BatchNorm reset",
    "threshold": "Lower threshold",
    "probe": "Probe, last layer",
    "deep_probe": "Probe, all layers",
} | {f"relearn_{count}": f"Relearned from {count}" for count in SHOTS}
CHECKS |= {"neighbours": "Nearest neighbours", "kernel": "Kernel probe"}
FEW = 256  # the attacker's unlabelled images, and its labelled ones of the other classes
SAMPLE = 2000
# From seed to seed, an attack's figure varies like a percentage of so many images. Those that read
# a direction off the weights vary more, above all the class's own row, which is left to chance.
STEADY = 400
ERRATIC = {"lost_row": 40, "threshold": 40, "top_direction": 150, "hole": 150}
SLIGHT = 2.0  # points of accuracy on the other classes, which may be lost
DRAWS = 20  # of the few images to relearn from


def audit(
    models: Mapping[str, nn.Module],
    data: ImageData,
    label: Label,
    *,
    sample: int = SAMPLE,
    seed: int = 0,
) -> pd.DataFrame:
    """The percentage of a class's test images that each attack finds: a row for each model.

    Pass the original and a retrained model too. A model that never saw the class still has features
    that suit it, so a figure means nothing until it stands beside theirs.

    - ``as_is``: the model's own accuracy on the class.
    - ``row_sum``: the same, with minus the sum of the last layer's other rows as the class's row.
    - ``lost_row``, ``top_direction``, ``hole``: detectors that are read off the weights, with no
      image. They are the class's row, and the strongest and the weakest directions of each block
      of the last stage. Each may take 3% of the other classes' test images for the class.
    - ``batchnorm``: the accuracy after :func:`recalibrate` on 256 unlabelled images of all classes.
    - ``threshold``: the model's own output for the class, with its bias set to 0, and a threshold
      that takes 3% of the other classes' test images for the class.
    - ``probe``: a logistic regression on what the last layer is given, fitted to ``sample``
      labelled images. ``deep_probe`` also reads the averaged input of each convolution.
    - ``relearn_1``, ``relearn_5``, ``relearn_25``: the best of three tries with that many images of
      the class and 256 of the others, at the same 3%. They are a new output from the images' mean
      features, its sum with the model's own output, and fine-tuning all layers. The first two are
      means over 20 draws of the images.
    - ``neighbours``, ``kernel``: two readers that are not linear, at the same 3%, on the last
      layer's input or on all layers, whichever finds more. The first compares an image with its
      nearest among 25 of the class and 256 others. The second is a support-vector classifier with
      a Gaussian kernel, fitted to 256 of each. No method of ours was tuned against these two.

    The last column, ``ta``, is the accuracy on the other classes' test images.

    An attack that cannot run on a model, as the BatchNorm reset on an ONNX file, is NaN, and is
    shown as "not applicable". :func:`audit_verdicts` judges the table.

    Args:
        models: The classifiers, by name. None is changed.
        data: The data that they were trained on. The attacker draws on its training images.
        label: The forgotten class.
        sample: At most this many images fit the probes. Half as many of the class, and of
            the others, test each attack.
        seed: Decides all draws, which are the same for each model.
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError('models must be a dictionary, as in {"original": model, "mine": edited}.')
    (index,) = check_data(data).indices([label])
    attacker = Attacker(data, index, [index], sample, seed)
    for name, model in models.items():
        attacker.check(model, repr(name))
    rows = [attacker.attack(model) for model in progress(models.values(), "Auditing")]
    table = Findings(rows, pd.Index(list(models), name="method"))
    table.attrs["tested"] = attacker.tested
    return table


class Findings(pd.DataFrame):
    """A table of numbers, in which a missing one reads as "not applicable", and not as a pass."""

    @property
    def _constructor(self) -> type["Findings"]:
        return Findings

    def __repr__(self) -> str:
        return str(self.to_string(na_rep=NOT_APPLICABLE, float_format="{:.1f}".format))

    def _repr_html_(self) -> Any:
        return self.to_html(na_rep=NOT_APPLICABLE, float_format="{:.1f}".format, notebook=True)


def audit_verdicts(found: pd.DataFrame, tested: int | None = None) -> pd.DataFrame:
    """Judge each row of an :func:`audit`, by :ref:`the rule of each audit <verdicts>`.

    The table needs the rows ``"original"`` and ``"retrain"``. Beside the ``verdict`` and its
    ``reason``, ``attack`` is the one that went furthest beyond retraining, and ``points`` how far.

    Args:
        found: The table. Without its column ``ta``, no model can pass.
        tested: The number of the class's test images, if the table has come from a file.
    """
    if not {"original", "retrain"} <= set(found.index):
        raise ValueError('Audit the original and a retrained model too, as "original", "retrain".')
    tested = tested or found.attrs.get("tested", 0)
    COUNT.check("tested", tested)
    shares = found.select_dtypes("number").assign(ta=found.get("ta", np.nan))
    ends = shares.loc[["original"]], shares.loc[["retrain"]]
    words = [judge(evidence_of(shares.loc[[name]], *ends, tested))[:2] for name in found.index]
    beyond = (shares - shares.loc["retrain"]).drop(columns="ta")
    table = pd.DataFrame(words, found.index, ["verdict", "reason"])
    return table.assign(attack=beyond.idxmax(axis=1), points=beyond.max(axis=1))


def evidence_of(
    found: pd.DataFrame, original: pd.DataFrame, retrained: pd.DataFrame, tested: int
) -> Evidence:
    """What the attacks found in three models. Each table has a row for each forgotten class."""
    figures, untouched, reference = {}, {}, {}
    for name in map(str, found):
        worst = np.nan_to_num(found[name].to_numpy() - retrained[name].to_numpy()).argmax()
        figures[name], untouched[name], reference[name] = (
            each[name].iloc[worst] for each in (found, original, retrained)
        )
    del untouched["ta"]
    if np.isnan(figures.get("probe", 0)):  # its answers alone say nothing of what its weights know
        untouched = dict.fromkeys(untouched, np.nan)
    errors = {"ta": 0.0}
    for name in untouched:
        count = 1 / (1 / tested + 1 / ERRATIC.get(name, STEADY))  # the two variances add up
        errors[name] = counting_error((figures[name] + reference[name]) / 2, count)
        errors[name] *= len(found) ** 0.1  # about so much more, for the worst of several classes
    sides = dict.fromkeys(untouched, 1)
    return Evidence(figures, untouched, [reference], {"ta": SLIGHT}, errors, sides)


def recalibrate(model: Model, images: Tensor) -> Model:
    """A copy whose BatchNorm statistics are those of these images. No weight changes."""
    with editable_copy(model, 0) as copy, torch.no_grad():
        norms = {each: each.momentum for each in layers_of(copy, _BatchNorm)}
        for norm in norms:
            norm.train().momentum = 1.0
        copy(like(model, check_images(images)))
        for norm, momentum in norms.items():
            norm.momentum = momentum
    return copy


class Attacker:
    """The images with which to look for the class ``label``, one of those that are ``gone``."""

    @validated
    def __init__(
        self, data: ImageData, label: int, gone: list[int], sample: Count, seed: int
    ) -> None:
        def sides(split: Split, size: int, kind: str) -> list[Split]:
            parts = [split[split.labels == label], split[~split.among(gone)]]
            if not all(parts):
                raise ValueError(
                    f"{data.name} needs {kind} images of {data.classes[label]!r} and of other "
                    "classes. Choose another class."
                )
            return [part.sample(size, seed) for part in parts]

        self.label, self.seed, self.classes = label, seed, len(data.classes)
        self.own, self.others = sides(data.train, FEW, "training")
        self.test = [part.images for part in sides(data.test, (sample + 1) // 2, "test")]
        self.tested = len(self.test[0])
        self.staying = sides(data.test, 2 * sample, "test")[1]
        self.unlabelled = data.train.sample(FEW, seed).images
        self.labelled = data.train.sample(sample, seed)
        if label not in self.labelled.labels or len(self.labelled.labels.unique()) < 2:
            raise ValueError(f"{sample} images are too few to fit a probe to. Raise sample.")
        generator = torch.Generator().manual_seed(seed)
        self.draws = [torch.randperm(len(self.own), generator=generator) for _ in range(DRAWS)]

    def check(self, model: nn.Module, name: str) -> None:
        """Raise unless the model can be attacked."""
        refuse_script(model, f"The attacks have to read the weights of {name}")
        if (outputs := predict(model, self.test[0][:2]).shape[1]) != self.classes:
            raise ValueError(
                f"The model {name} has {outputs} outputs, and the data {self.classes} classes. "
                "Use the data that the models were trained on."
            )

    def attack(self, model: nn.Module) -> Figures:
        """The percentages of :func:`audit`."""
        self.check(model, "to audit")
        shares = dict.fromkeys(CHECKS, np.nan)
        shares["as_is"] = accuracy(model, self.test[0], self.label)
        shares["ta"] = accuracy(model, self.staying.pixels, self.staying.labels)
        if locate_head(model, self.test[0]).name is not None:
            shares |= self._inside(model)
        return {name: 100 * share for name, share in shares.items()}

    def _inside(self, model: nn.Module) -> dict[str, float]:
        """The attacks that read the model's weights."""
        shares = without_pictures(model, self.label, *self.test)
        if layers_of(model, _BatchNorm):
            reset = recalibrate(model, self.unlabelled)
            shares["batchnorm"] = accuracy(reset, self.test[0], self.label)
        with editable_copy(model, self.seed) as opened:
            head = require_head(opened, self.test[0])
            if head.bias is not None:  # a bias can hide an output
                head.bias.detach()[self.label] = 0
        groups = (self.labelled.images, self.own.images, self.others.images, *self.test)
        deep, odds = zip(*(self._read(opened, images) for images in groups), strict=True)
        known, own, others, *test = (each[:, -head.weight.shape[1] :] for each in deep)
        shares["threshold"] = found(*odds[3:])
        shares["probe"] = self._probe(known, test[0])
        shares["deep_probe"] = self._probe(deep[0], deep[3])

        old = [each / (odds[2].std() + 1e-12) for each in odds[3:]]
        for count in SHOTS:
            tries = []
            for draw in self.draws:
                direction = _discriminant(own[draw[:count]], others)
                new = [each @ direction for each in test]
                tries.append([found(*new), found(new[0] + old[0], new[1] + old[1])])
            tuned = self._fine_tuned(opened, self.own[self.draws[0][:count]].images)
            best = torch.tensor(tries).mean(dim=0).max().item()
            by_tuning = found(*(self._read(tuned, x)[1] for x in self.test))
            shares[f"relearn_{count}"] = max(best, by_tuning)
        views = [_standardised(*parts) for parts in ((own, others, *test), deep[1:])]
        shots = [draw[: max(SHOTS)] for draw in self.draws]
        shares["neighbours"] = max(_by_neighbours(shots, *view) for view in views)
        shares["kernel"] = max(_by_kernel(*view) for view in views)
        return shares

    def _read(self, model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean input of each convolution and of the last layer, and the class's log-odds."""
        head = require_head(model, images)
        made: list[Tensor] = []
        with model.register_forward_hook(lambda *call: made.append(class_logits(call[2]))):
            seen = mean_inputs(model, {*layers_of(model, nn.Conv2d), head}, images)
        last, outputs = seen.pop(head), torch.cat(made).cpu().float()
        rest = outputs.index_fill(1, torch.tensor(self.label), -torch.inf).logsumexp(dim=1)
        return torch.cat([*seen.values(), last], dim=1), outputs[:, self.label] - rest

    def _probe(self, known: Tensor, own: Tensor) -> float:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        # Standardised, so that a feature cannot hide by being small.
        reader = LogisticRegression(C=64 / known.shape[1], max_iter=2000, class_weight="balanced")
        probe = make_pipeline(StandardScaler(), reader).fit(known, self.labelled.labels.numpy())
        return float((probe.predict(own) == self.label).mean())

    def _fine_tuned(self, model: nn.Module, shots: Tensor) -> nn.Module:
        with editable_copy(model, self.seed) as copy:
            optimiser = torch.optim.SGD(copy.requires_grad_().parameters(), 0.003, momentum=0.9)
            for _ in range(20):
                others = self.others[torch.randint(len(self.others), (24,))]
                own = shots[torch.randint(len(shots), (8,))]
                own[::2] = own[::2].flip(3)
                outputs = logits(copy, like(copy, torch.cat([others.images, own])))
                if not outputs.requires_grad:
                    break
                truth = torch.cat([others.labels, torch.full((8,), self.label)])
                optimiser.zero_grad()
                torch.autograd.backward(functional.cross_entropy(outputs, truth.to(outputs.device)))
                nn.utils.clip_grad_norm_(copy.parameters(), 5.0)
                optimiser.step()
        return copy


def _standardised(own: Tensor, others: Tensor, *test: Tensor) -> list[Tensor]:
    """All of them, in units of the others' spread around the others' mean."""
    spread = others.std(dim=0)
    scale = spread + 0.01 * spread.mean() + 1e-12  # a feature that never varies must not rule
    return [(each - others.mean(dim=0)) / scale for each in (own, others, *test)]


def _by_neighbours(shots: list[Tensor], own: Tensor, others: Tensor, *test: Tensor) -> float:
    def nearness(x: Tensor, known: Tensor) -> Tensor:
        cosines = functional.normalize(x) @ functional.normalize(known).T
        return cosines.topk(min(3, len(known))).values.mean(dim=1)

    tries = [found(*(nearness(x, own[rows]) - nearness(x, others) for x in test)) for rows in shots]
    return sum(tries) / len(tries)


def _by_kernel(own: Tensor, others: Tensor, *test: Tensor) -> float:
    from sklearn.svm import SVC

    reader = SVC(C=3).fit(torch.cat([own, others]), [1] * len(own) + [0] * len(others))
    return found(*(torch.tensor(reader.decision_function(x)) for x in test))


def _discriminant(own: Tensor, others: Tensor) -> Tensor:
    """Fisher's direction from the others' features to a few images', in units of their spread."""
    scale = others.std(dim=0) + 1e-6
    spread = (others / scale).T.cov() + 0.1 * torch.eye(len(scale))
    direction: Tensor = torch.linalg.solve(spread, (own.mean(0) - others.mean(0)) / scale) / scale
    return direction / ((others @ direction).std() + 1e-12)
