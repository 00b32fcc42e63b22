"""What a request did besides forgetting: how deep it went, and what the other classes lost."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit.edge.last_layer import LastLayer, last_layer_of
from unlearnkit.edge.request import called
from unlearnkit.methods._support.classifier import predict
from unlearnkit.methods._support.request import check_images
from unlearnkit.vision.networks.storage import require_card

OTHERS = 1000  # the most pictures of a folder on which damage is measured


class Damage(NamedTuple):
    """The accuracy on the other classes, from 0 to 1, before and after a request."""

    before: float
    after: float
    pictures: int
    labelled: bool
    """If not, the old model's answers stood in for the truth, and ``before`` is 1."""

    @property
    def points(self) -> float:
        """The percentage points that were lost."""
        return 100 * (self.before - self.after)

    def __str__(self) -> str:
        if self.labelled:
            return (
                f"On {self.pictures:,} pictures of the other classes, the accuracy went from "
                f"{self.before:.1%} to {self.after:.1%}."
            )
        return f"Of {self.pictures:,} other pictures, {1 - self.after:.1%} get a new answer."


def damage(old: nn.Module, new: nn.Module, images: Tensor, labels: Tensor | None = None) -> Damage:
    """Compare two models on images of the classes that the new one's card has not forgotten.

    Without ``labels``, each changed answer counts as a loss, though some were wrong before.
    """
    images, forgotten = check_images(images), torch.tensor(require_card(new).forgotten)
    if (seen := last_layer_of(old, images)) and _changed(old, new) <= {seen[0]}:
        old, new = seen[1], LastLayer(seen[1].features, dict(new.named_modules())[seen[0]])
    before, after = (predict(each, images).argmax(dim=1).cpu() for each in (old, new))
    truth = before if labels is None else labels.cpu()
    kept = ~torch.isin(truth, forgotten)
    if not kept.any():
        raise ValueError("These pictures all show a forgotten class. Give some of the others.")
    right = [(answers == truth)[kept].double().mean().item() for answers in (before, after)]
    return Damage(right[0], right[1], int(kept.sum()), labels is not None)


def choose_others(
    folder: Path, files: Sequence[Path], classes: Sequence[str], forgotten: Sequence[int]
) -> dict[Path, int | None]:
    """Up to ``OTHERS`` of a folder's pictures, each with the class that its subfolder names.

    If any picture lies outside the folder of a class, none gets a label.
    """
    parts = {file: file.relative_to(folder.expanduser()).parts for file in files}
    named = {name: called(classes, name) for name in {each[0] for each in parts.values()}}
    unclear = sorted(name for name, found in named.items() if len(found) != 1)
    if unclear and any(len(each) > 1 for each in parts.values()):
        warnings.warn(
            f"{folder / unclear[0]} is not named for one of the model's classes, so damage is "
            "measured against the old model's answers.",
            stacklevel=2,
        )
    kept = [file for file in files if named[parts[file][0]] not in ([each] for each in forgotten)]
    if not kept:
        raise ValueError(f"{folder} holds only forgotten classes. Add pictures of the others.")
    rows = torch.linspace(0, len(kept) - 1, min(OTHERS, len(kept))).round().int().tolist()
    return {kept[row]: None if unclear else named[parts[kept[row]][0]][0] for row in rows}


def depth(old: nn.Module, new: nn.Module, method: str) -> str:
    """One sentence on how deep a request went, from the weights that it changed."""
    layers, state = _changed(old, new), new.state_dict()
    outputs = len(require_card(new).classes)
    if not layers:
        return "No weight changed, so the model knows all that it knew."
    if len(layers) == 1 and len(state.get(f"{min(layers)}.weight", ())) == outputs:
        return (
            "Only the last layer changed: the layers below still know the class, and one picture "
            "of it may bring it back."
        )
    if method == "regrow":
        return (
            "The last blocks were regrown without the class, which makes it harder to bring back, "
            "and the earlier layers keep what they knew."
        )
    return (
        f"{len(layers)} layers were adjusted and none was replaced, which in our audits leaves a "
        "class in the features, where a few pictures bring it back."
    )


def _changed(old: nn.Module, new: nn.Module) -> set[str]:
    """The layers of the new model that hold a value which the old one lacks."""
    before = old.state_dict()
    return {
        name.rpartition(".")[0]
        for name, value in new.state_dict().items()
        if name not in before or not value.equal(before[name])
    }
