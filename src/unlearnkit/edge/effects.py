"""What a request did besides forgetting: how deep it went, and what the other classes lost."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit.methods.classifier import predict
from unlearnkit.methods.forget_set import check_images
from unlearnkit.vision.data.images import called
from unlearnkit.vision.networks.storage import Card, require_card

# The most pictures that are read from a folder of others: of small ones, of large ones, and for
# each class, if that makes more.
OTHERS, LARGE_OTHERS, EACH = 1000, 300, 2
STAND_IN_FACTOR = 1.5  # Real pictures lose about so many times what stand-ins lose.
# A usual standard deviation of one real picture's logits. Larger logits of stand-ins are scaled
# down to it, or each changed answer would count as a sure loss.
SPREAD = 2.0


class Damage(NamedTuple):
    """The accuracy on the other classes, from 0 to 1, before and after a request."""

    before: float
    after: float
    pictures: int
    labelled: bool
    """If not, both accuracies are estimates, by the old model's probabilities for the answers."""
    source: str = "pictures of the other classes"

    @property
    def points(self) -> float:
        """The percentage points that were lost."""
        return 100 * (self.before - self.after)

    def __str__(self) -> str:
        if self.labelled:
            return (
                f"On {self.pictures:,} {self.source}, the accuracy went from {self.before:.1%} to "
                f"{self.after:.1%}."
            )
        return (
            f"The other classes lost an estimated {self.points:.1f} points of accuracy, going by "
            f"{self.pictures:,} {self.source}."
        )


def damage(old: nn.Module, new: nn.Module, images: Tensor, labels: Tensor | None = None) -> Damage:
    """Compare two models on images of the classes that the new one's card has not forgotten.

    Without ``labels``, an answer counts as right with the probability that the old model gives it.
    So a change between two classes that it found about as likely costs little.
    """
    images = check_images(images)
    forgotten = require_card(new).forgotten
    before, after = (predict(each, images).cpu() for each in (old, new))
    truth = before.argmax(dim=1) if labels is None else labels.cpu()
    kept = ~torch.isin(truth, torch.tensor(forgotten))
    if not kept.any():
        raise ValueError("These pictures all show a forgotten class. Give some of the others.")
    if labels is None:
        return estimate(before[kept], after[kept], "pictures without labels")
    right = [(z.argmax(dim=1) == truth)[kept].double().mean().item() for z in (before, after)]
    return Damage(right[0], right[1], int(kept.sum()), labelled=True)


def stand_in_damage(old: nn.Module, new: nn.Module, stand_ins: Tensor, gone: Tensor) -> Damage:
    """The damage of regrowing, from views of stand-ins that were no lessons."""
    before, after = (predict(each, stand_ins)[:, ~gone].cpu() for each in (old, new))
    # Long training makes a network too sure of painted pictures, so its logits get a usual spread.
    spread = before.std(dim=1, correction=0).mean().clamp(min=SPREAD)
    found = estimate(SPREAD * before / spread, after, "views of stand-ins")
    return found._replace(after=max(0.0, found.before - STAND_IN_FACTOR * found.points / 100))


def estimate(before: Tensor, after: Tensor, source: str) -> Damage:
    """The two accuracies, if the labels were drawn from the old model's probabilities."""
    are_shares = before.min() >= 0 and before.sum(dim=1).max() <= 1.001
    chances = before.double() if are_shares else before.double().softmax(dim=1)
    right = [chances.gather(1, z.argmax(dim=1)[:, None]).mean().item() for z in (before, after)]
    return Damage(right[0], right[1], len(before), False, source)


def is_large(card: Card) -> bool:
    """Whether the model's pictures are so large that each pass over them counts."""
    return card.image_shape[1] * card.image_shape[2] > 128**2


def choose_others(
    folder: Path, files: Sequence[Path], card: Card, forgotten: Sequence[int]
) -> dict[Path, int | None]:
    """Some of a folder's pictures, evenly spaced, each with the class that its subfolder names.

    If any picture lies outside the folder of a class, none gets a label.
    """
    # A picture's top is the folder's own entry that leads to it: a subfolder, or else itself.
    tops = {file: file.relative_to(folder.expanduser()).parts[0] for file in files}
    named = {name: called(card.classes, name) for name in set(tops.values())}
    unclear = sorted(name for name, found in named.items() if len(found) != 1)
    if unclear and any(file.parent != folder.expanduser() for file in files):
        warnings.warn(
            f"{folder / unclear[0]} is not named for one of the model's classes, so damage is "
            "estimated from the old model's answers.",
            stacklevel=2,
        )
    gone = [[each] for each in forgotten]
    kept = [file for file in files if named[tops[file]] not in gone]
    if not kept:
        raise ValueError(f"{folder} holds only forgotten classes. Add pictures of the others.")
    most = max(LARGE_OTHERS if is_large(card) else OTHERS, EACH * len(card.classes))
    chosen = [kept[row] for row in spaced(len(kept), most)]
    return {file: None if unclear else named[tops[file]][0] for file in chosen}


def spaced(count: int, most: int) -> Tensor:
    """At most so many of ``count`` rows, evenly spaced."""
    return torch.linspace(0, count - 1, min(count, most)).round().long()


def depth(old: nn.Module, new: nn.Module, method: str) -> str:
    """One sentence on how deep a request went, from the weights that it changed."""
    before, state = old.state_dict(), new.state_dict()
    changed = [name for name in state if name not in before or not state[name].equal(before[name])]
    layers = {name.rpartition(".")[0] for name in changed}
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
