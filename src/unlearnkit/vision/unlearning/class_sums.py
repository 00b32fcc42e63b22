"""Exact forgetting for images: a linear discriminant, kept as whole-number sums of features.

The features must come from a frozen network that was never trained on these images. Cao and Yang
(2015) forget by subtracting from sums, and Tang et al. (2025) do so on a pretrained network.
"""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import Count, Range, validated
from unlearnkit._core.checksums import checksum

SCALE, LARGEST, MOST = 256, 2**15, 2**22  # a feature is rounded to 256ths; each sum stays exact
SHRINKAGE = 0.5  # a constant, since a value that was tuned on the images would remember them


@dataclass(frozen=True, eq=False)
class ClassSums:
    """For each class, the sums of ``[1, h] [1, h]ᵀ`` over the features ``h`` of its images.

    That matrix holds their count, their sum and their scatter. Two objects are equal only if each
    number is, and each method returns a new one.
    """

    moments: Tensor
    """Whole numbers: classes × (1 + features) × (1 + features)."""
    checksums: tuple[tuple[int, str], ...]
    """The class of each image and a hash of its features, so that no other can be subtracted."""

    @classmethod
    @validated
    def of(cls, features: Tensor, labels: Tensor, classes: Count) -> "ClassSums":
        """Train on ``features``, images × features, whose ``labels`` are below ``classes``."""
        labels = torch.as_tensor(labels).cpu()
        whole = (SCALE * torch.as_tensor(features).detach().cpu().double()).round()
        if whole.ndim != 2 or labels.shape != whole.shape[:1] or len(whole) > MOST:
            raise ValueError(
                f"Give features as images × features, for at most {MOST:,} images, and a label for "
                f"each; got the shapes {tuple(whole.shape)} and {tuple(labels.shape)}."
            )
        if not (whole.abs() <= LARGEST).all():
            raise ValueError(f"Features must lie within ±{LARGEST // SCALE}. Divide by a constant.")
        for label in labels.unique().tolist():
            Range(0, classes - 1, whole=True).check("A label", label)
        rows = nn.functional.pad(whole, (1, 0), value=1)
        moments = [
            (rows[labels == each].T @ rows[labels == each]).long() for each in range(classes)
        ]
        hashes = map(checksum, whole.long())
        return cls(torch.stack(moments), tuple(sorted(zip(labels.tolist(), hashes, strict=True))))

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, ClassSums) and self.checksums == other.checksums
        return same and self.moments.equal(other.moments)  # type: ignore[attr-defined]

    def without_class(self, label: int) -> "ClassSums":
        """As if no image of this class had been trained on. It needs none of them."""
        Range(0, len(self.moments) - 1, whole=True).check("label", label)
        kept = tuple(each for each in self.checksums if each[0] != label)
        return ClassSums(self.moments.index_fill(0, torch.tensor(label), 0), kept)

    def without(self, features: Tensor, labels: Tensor) -> "ClassSums":
        """As if these images had not been trained on."""
        leaving = self.of(features, labels, len(self.moments))
        if Counter(leaving.checksums) - Counter(self.checksums):
            raise ValueError(
                "These features and labels are not among those that were added. Another processor "
                "or batch can round a feature differently, so keep the features that you train on."
            )
        kept = Counter(self.checksums) - Counter(leaving.checksums)
        return ClassSums(self.moments - leaving.moments, tuple(sorted(kept.elements())))

    def head(self) -> nn.Linear:
        """The discriminant, as a last layer. A class with no images gets the logit −∞."""
        count, total = self.moments[:, 0, :1].double(), self.moments[:, 0, 1:].double() / SCALE
        if not count.any():
            raise ValueError("No image is left. Train on some.")
        means = total / count.clamp(min=1)
        spread = (self.moments.sum(0)[1:, 1:].double() / SCALE**2 - means.T @ total) / count.sum()
        floor = SHRINKAGE * spread.diagonal().mean() + SCALE**-2
        weight = torch.linalg.solve(spread + floor * torch.eye(len(spread)), means.T).T
        bias = (-(weight * means).sum(dim=1) / 2).masked_fill(count[:, 0] == 0, -torch.inf)
        head: nn.Linear = nn.utils.skip_init(nn.Linear, *weight.T.shape)
        head.load_state_dict({"weight": weight, "bias": bias})
        return head
