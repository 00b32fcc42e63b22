"""Two losses that keep a forgotten class out of regrown features, each by playing an attacker."""

import torch
from torch import Tensor

from unlearnkit.methods._support.head import Head

MINGLING = 1 / 3  # the weight of the second loss, beside the first


def readable(features: Tensor, secrets: Tensor) -> Tensor:
    """The mean share of a secret's variance that a ridge regression on the features explains."""
    centred = (each - each.mean(dim=0) for each in (features, secrets))
    x, y = (each / (each.square().mean(dim=0) + 1e-6).sqrt() for each in centred)
    spread, shared = x.T @ x / len(x) + 0.05 * torch.eye(x.shape[1]).to(x), x.T @ y / len(x)
    explained: Tensor = (shared * torch.linalg.solve(spread, shared)).sum(dim=0)
    return explained.mean()


class Mingling:
    """How far the first ``count`` images of a batch, the forgotten class's, stand from the rest.

    The distance is in standard deviations, along the direction that has told the two apart in the
    last ten steps or so. Only the features that the last layer does not read count. The others
    decide the answers, and may differ.
    """

    def __init__(self, head: Head, gone: Tensor, count: int) -> None:
        self.head, self.stay, self.count = head, ~gone, count
        self.gap = self.variance = head.weight.new_zeros(head.weight.shape[1])

    def __call__(self, features: Tensor, step: int) -> Tensor | float:
        if not self.count or self.stay.sum() >= features.shape[1]:  # then it reads them all
            return 0.0
        if step % 10 == 0:
            rows = self.head.weight.detach().flatten(1)[self.stay]
            self.read = torch.linalg.qr((rows[1:] - rows[0]).T)[0]
        unread = features - features @ self.read @ self.read.T
        own, rest = unread[: self.count], unread[self.count :]
        gap = own.mean(dim=0) - rest.mean(dim=0)
        self.gap = self.gap.lerp(gap.detach(), 0.1)
        self.variance = self.variance.lerp(rest.detach().var(dim=0), 0.1)
        direction = self.gap / (self.variance + 0.1 * self.variance.mean() + 1e-12)
        distance: Tensor = gap @ direction / ((rest @ direction).std() + 1e-6)
        return MINGLING * distance.clamp(min=-1)
