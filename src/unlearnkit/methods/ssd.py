"""Selective Synaptic Dampening (Foster, Schoepf and Brintrup, 2024), from which HIF descends."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import NonNegative, Positive, validated
from unlearnkit.methods.classifier import one_pass, sample_losses
from unlearnkit.methods.copying import Model, PerWeight, copy_of
from unlearnkit.methods.fisher import Loss, differentiating, gradients, losses, sized
from unlearnkit.methods.hif import Importance, check_importances
from unlearnkit.methods.per_sample import Batch


@validated
def ssd(
    model: Model,
    forget_importance: Importance,
    full_importance: Importance,
    *,
    alpha: Positive = 10.0,
    dampening: NonNegative = 1.0,
) -> Model:
    """Shrink each parameter that is specialised to the forget set, by how specialised it is.

    A parameter with I_forget > α·I_full is multiplied by min(λ·I_full / I_forget, 1). Unlike in
    PrivacyCD's FIM baseline, the reference is the whole training set, the factor is graded, and a
    smaller λ forgets more.

    **Tune α for each model.** The defaults are the authors' for large classifiers. They wreck our
    small network for the digits, which needs an α near 50.

    A parameter that only the forget set uses has a ratio of about 1 over the share of the data
    that is forgotten. With a larger α, it is not selected.

    Args:
        model: The trained model. It is left as it was.
        forget_importance: :func:`batch_importance` on the data to forget, as in the authors' code,
            or :func:`fisher_diagonal`.
        full_importance: The same on all the training data, the forget set included.
        alpha: α.
        dampening: λ.

    Warns:
        UserWarning: The edit's size, Σ I_full·Δθ², is over 5% of that of zeroing every parameter.
    """
    check_importances(model, forget_importance=forget_importance, full_importance=full_importance)
    unlearned = copy_of(model)
    parameters = dict(unlearned.named_parameters())
    lost = whole = 0.0
    for name, forget in forget_importance.items():
        full, parameter = full_importance[name], parameters[name].detach()
        factor = torch.where(forget > alpha * full, (dampening * full / forget).clamp(max=1), 1)
        stake = full * parameter.to(full).square()
        lost, whole = lost + float((stake * (1 - factor) ** 2).sum()), whole + float(stake.sum())
        parameter.mul_(factor.to(parameter))
    if lost > 0.05 * whole:
        warnings.warn(
            f"ssd took away {lost / whole:.0%} of what matters to the whole training set, which "
            "can wreck a model. Raise alpha, and measure the accuracy on the retained data.",
            stacklevel=3,
        )
    return unlearned


def dampen(
    model: nn.Module,
    forget: tuple[Tensor, Tensor],
    everything: tuple[Tensor, Tensor],
    batch_size: int,
    **settings: float,
) -> None:
    """Apply :func:`ssd` to a classifier, in place. Each set is its inputs and their labels."""
    part = batch_importance(model, one_pass(*forget, batch_size), sample_losses)
    whole = batch_importance(model, one_pass(*everything, batch_size), sample_losses)
    model.load_state_dict(ssd(model, part, whole, **settings).state_dict())


def batch_importance(model: nn.Module, batches: Iterable[Batch], loss: Loss) -> PerWeight:
    """Compute the square of each batch's mean gradient, averaged over the batches.

    This is what the code of SSD's authors takes for the Fisher diagonal. It depends on how the
    samples are batched, and equals :func:`fisher_diagonal`, whose arguments it takes, only for
    batches of one.
    """
    count = 0
    with differentiating(model) as parameters:
        totals = {name: torch.zeros_like(p) for name, p in parameters.items()}
        for _, batch in sized(batches):
            count += 1
            for name, gradient in gradients(losses(model, loss, batch).mean(), parameters).items():
                totals[name].addcmul_(gradient, gradient)
    return {name: total / count for name, total in totals.items()}
