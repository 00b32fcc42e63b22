"""The measures of class unlearning, as percentages, and which images it moves."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import Share, require_extra, validated
from unlearnkit._core.checksums import checksum
from unlearnkit.methods.classifier import FORGOTTEN, predict
from unlearnkit.methods.last_layer import (
    as_last_layer,
    head_inputs,
    head_logits,
    locate_head,
    pool,
    require_head,
)
from unlearnkit.vision.data.images import ImageData, Labels, Split, check_data

MEASURES = ("ua", "ra", "ta", "mia")
DAMAGED, WRECKED = 2.0, 20.0  # points of test accuracy lost
PRIOR = 0.25  # the attack's made-up examples, for each real one
if TYPE_CHECKING:
    import pandas as pd


class Yardstick:
    """Measures models on one fixed draw of images, after some classes were to be forgotten.

    Args:
        data: The data that the original model was trained on.
        labels: The class to forget, or several.
        original: The model before unlearning. Its features are kept, so that a model that differs
            from it only in the last layer is measured at once.
        sample: At most this many images go into each measure. ``None`` takes them all.
        seed: Decides that draw.
        prior: Of the membership attack: see :func:`mia`.
    """

    def __init__(
        self,
        data: ImageData,
        labels: Labels,
        original: nn.Module,
        *,
        sample: int | None = None,
        seed: int = 0,
        prior: float = PRIOR,
    ) -> None:
        require_extra("vision", "sklearn")
        forgotten = check_data(data).indices(labels)
        train, test = data.train.among(forgotten), data.test.among(forgotten)
        parts = {
            "ua": (data.train[train], "training image of the classes to forget"),
            "ra": (data.train[~train], "training image of the other classes"),
            "ta": (data.test[~test], "test image of the other classes"),
            "forget_test": (data.test[test], "test image of the classes to forget"),
        }
        for split, what in parts.values():
            if len(split) == 0:
                raise ValueError(f"{data.name} has no {what}, for {labels!r}. Choose others.")
        self.splits = {name: split.sample(sample, seed) for name, (split, _) in parts.items()}
        self.classes, self._attack = len(data.classes), partial(mia, seed=seed, prior=prior)
        self._probe = self.splits["ta"][:4].images
        self._known: dict[str, dict[str, Tensor]] = {}  # the first model's features
        self.before = self.measure(original)
        """The original model's scores."""

    def measure(self, model: nn.Module) -> dict[str, Any]:
        """A model's scores.

        - ``ua``: accuracy on the forgotten classes' training images. Lower is better.
        - ``ra``, ``ta``: accuracy on the other classes' training and test images. Higher is better.
        - ``mia``: the forgotten training images that an attack calls non-members. Higher is better.
        - ``forget_test``: accuracy on the forgotten classes' test images. Lower is better.
        """
        model, scores, confidence = self._quickest(model), {}, {}
        for name, split in self.splits.items():
            outputs, truth = predict(model, split.pixels).cpu(), split.labels
            if outputs.shape[1] != self.classes:
                raise ValueError(
                    f"The model has {outputs.shape[1]} outputs, and the data {self.classes} "
                    "classes. Use the data that the model was trained on."
                )
            confidence[name] = outputs.double().softmax(dim=1).gather(1, truth[:, None])[:, 0]
            if confidence[name].isnan().any():
                raise FloatingPointError("The model predicts NaN. Lower its learning_rate.")
            scores[name] = 100 * (outputs.argmax(dim=1) == truth).double().mean().item()
        scores["mia"] = self._attack(confidence["ra"], confidence["ta"], confidence["ua"])
        return {name: scores[name] for name in (*MEASURES, "forget_test")}

    def _quickest(self, model: nn.Module) -> nn.Module:
        """The model. If it is the original below its last layer, no image runs through again."""
        head = locate_head(model, self._probe[:1])
        if not head.exact:
            return model
        view = as_last_layer(model, head.of(model))
        below = [t for key, t in model.state_dict().items() if key.rpartition(".")[0] != head.name]
        body = checksum(*below, view.features(self._probe))  # the second tells of other code
        if self._known and body not in self._known:
            return model
        view.features.known = self._known.setdefault(body, {})
        return view


@validated
def mia(
    members: Tensor, strangers: Tensor, forgotten: Tensor, *, seed: int = 0, prior: Share = PRIOR
) -> float:
    """The percentage of forgotten images that a membership attack calls non-members.

    Each argument holds the probabilities that the model gives to its images' true labels. The
    attack is an RBF support-vector classifier with C = 3, fitted on equally many of the first two.
    A model that gives the class no probability scores 100, whatever it knows.

    Where members and strangers look alike, that fit has nothing to learn, and chance decides which
    it calls which. So each side also gets made-up examples, ``prior`` for each real one, which say
    what any attacker knows: members' probabilities lie above a half, and strangers' below.
    """
    from sklearn.svm import SVC

    count, draw = min(len(members), len(strangers)), torch.Generator().manual_seed(seed)
    high, low = (
        each[torch.randperm(len(each), generator=draw)[:count]] for each in (members, strangers)
    )
    known = torch.linspace(0, 0.5, round(prior * count)).to(low)
    examples = torch.cat([high, 1 - known, low, known])[:, None]
    each = len(examples) // 2
    attack = SVC(C=3, gamma="auto").fit(examples, [1] * each + [0] * each)
    return float(100 * (attack.predict(forgotten[:, None]) == 0).mean())


def gap(scores: Mapping[str, Any], retrained: Mapping[str, Any]) -> float:
    """The mean distance of UA, RA, TA and MIA from the retrained model's. Lower is better."""
    return float(sum(abs(scores[name] - retrained[name]) for name in MEASURES) / len(MEASURES))


def outcome(scores: Mapping[str, float], *references: Mapping[str, float]) -> str:
    """``"suppressed"`` if UA is at most 10, and else ``"not suppressed"``.

    This says only whether the model still names the class. Whether it has forgotten takes an audit.
    ``", damaged"`` is added if TA is over 2 points below that of each of the ``references``, such
    as the original's scores and the retrained model's. With 20 points, it is ``", wrecked"``.
    """
    lost = min(each["ta"] for each in references) - scores["ta"]
    harm = ", wrecked" if lost > WRECKED else ", damaged" if lost > DAMAGED else ""
    return ("suppressed" if scores["ua"] <= 100 * FORGOTTEN else "not suppressed") + harm


def features(model: nn.Module, images: Tensor) -> Tensor:
    """What the last layer is given for each image: images × features."""
    return pool(head_inputs(model, require_head(model, images), images)).cpu()


def label_changes(
    original: nn.Module, models: Mapping[str, nn.Module], split: Split, *, groups: int = 5
) -> "pd.DataFrame":
    """Which predictions each model changes, by distance from the original's boundary.

    The images are cut into ``groups`` of equal size, the nearest first. Each row has a ``method``,
    a ``group``, its median ``distance``, and the percentages ``changed`` and ``corrected``.
    """
    import pandas as pd

    images, rows = split.images, []
    distance = boundary_distance(original, images)
    before = predict(original, images).argmax(dim=1).cpu()
    for method, model in models.items():
        after = predict(model, images).argmax(dim=1).cpu()
        changed = after != before
        outcomes = {"changed": changed, "corrected": changed & (after == split.labels)}
        for group, members in enumerate(distance.argsort().tensor_split(groups), start=1):
            row = {"method": method, "group": group, "distance": distance[members].median().item()}
            rows.append(
                row | {n: 100 * v[members].float().mean().item() for n, v in outcomes.items()}
            )
    return pd.DataFrame(rows)


@torch.no_grad()
def boundary_distance(model: nn.Module, images: Tensor) -> Tensor:
    """How far each image's features are from the nearest change of prediction.

    The last layer is linear, so this is exact: the least of (z_top − z_c) / ‖w_top − w_c‖.
    """
    head = require_head(model, images)
    z, rows = head_logits(head, head_inputs(model, head, images)), head.weight.flatten(1)
    top, chosen = z.max(dim=1, keepdim=True)
    distances = (top - z) / torch.cdist(rows, rows)[chosen[:, 0]]
    return distances.scatter(1, chosen, torch.inf).amin(dim=1).cpu()
