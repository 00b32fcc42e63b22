"""How sure a model is of an answer, in a form that attacks can use."""

import torch
from torch import Tensor


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """Each row's own logit, less the largest of the others. It is positive if that class wins.

    Scaling the logits scales all margins alike, and so leaves their order as it was.
    """
    others = logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1)
    return logits.gather(1, labels[:, None])[:, 0] - others
