"""Hierarchical importance-guided forgetting (PrivacyCD, section 3.3), and its smoothing."""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import FRACTION, POSITIVE, Count, NonNegative, Share, validated
from unlearnkit.methods.copying import Model, PerWeight, copy_of, trainable

Importance = Mapping[str, Tensor]  # for each parameter's name, a tensor of its shape

# The best of the paper's grid for Math2 at 5%, as found by benchmarks/students/tune_hif.py.
ALPHA = 2.0
STRENGTH = 0.8
BETA = 0.02


def hif(
    model: Model,
    forget_importance: Importance,
    retain_importance: Importance,
    *,
    alpha: float = ALPHA,
    strength: float = STRENGTH,
    beta: float = BETA,
) -> Model:
    """Shrink the parameters that matter more to the forget set than to the rest (eqs. 2 to 4).

    HIF hides, and does not erase: with ``strength`` below 1, anyone who knows which parameters
    were shrunk can divide by ``1 - strength`` and have them back.

    Args:
        model: The trained model. It is left as it was.
        forget_importance: :func:`fisher_diagonal` on the data to forget.
        retain_importance: :func:`fisher_diagonal` on the data to keep.
        alpha: α. A parameter is selected if its smoothed forget importance is more than α times
            its retain importance.
        strength: λ. With α ≥ 1, each selected parameter is multiplied by exactly 1 − λ.
        beta: β, the weight of the layer's mean in the smoothed importance. 0 gives the paper's
            FIM baseline.

    Returns:
        An edited copy of the model. Frozen parameters that have no importance are unchanged.
    """
    check_settings(alpha, strength, beta)
    check_importances(
        model, forget_importance=forget_importance, retain_importance=retain_importance
    )

    unlearned = copy_of(model)
    parameters = dict(unlearned.named_parameters())
    with torch.no_grad():
        for name, forget in smooth(forget_importance, beta).items():  # eqs. 2 and 3
            retain = retain_importance[name]
            selected = forget > alpha * retain
            # From α = 1 upwards, a selected ratio is above 1. x/0 is ∞, and 0/0 is never selected.
            capped = 1 if alpha >= 1 else (forget / retain).nan_to_num(0).clamp(max=1)
            parameter = parameters[name]
            parameter.mul_((1 - strength * capped * selected.to(forget)).to(parameter))  # eq. 4
    return unlearned


def check_settings(alpha: float, strength: float, beta: float) -> None:
    """Raise if one of HIF's settings is out of range, before any long work depends on it."""
    POSITIVE.check("alpha", alpha)
    FRACTION.check("strength", strength)
    FRACTION.check("beta", beta)


def check_importances(model: nn.Module, **importances: Importance) -> None:
    """Raise unless both importances fit the model. The keywords name them in the message."""
    for argument, importance in importances.items():
        if fault := _fault(importance, model):
            raise ValueError(f"{argument} {fault}. Compute it with fisher_diagonal on this model.")
    if len({frozenset(importance) for importance in importances.values()}) > 1:
        raise ValueError("The two importances name different parameters. Use one model for both.")


def _fault(importance: Importance, model: nn.Module) -> str | None:
    parameters = dict(model.named_parameters())
    if not importance:
        return "is empty"
    if missing := trainable(model).keys() - importance.keys():
        return f"has no entry for {min(missing)!r}"
    for name, values in importance.items():
        if name not in parameters:
            return f"names {name!r}, which the model lacks"
        if values.shape != (shape := parameters[name].shape):
            return f"has shape {tuple(values.shape)} for {name!r}, whose own is {tuple(shape)}"
        low, high = values.detach().aminmax() if values.numel() else (0, 0)
        if not 0 <= float(low) <= float(high) < math.inf:
            return f"is negative, NaN or infinite for {name!r}"
    return None


def layers(importance: Importance) -> dict[str, list[str]]:
    """Group parameter names by the module that owns them, weight and bias together."""
    groups = defaultdict(list)
    for name in importance:
        groups[name.rpartition(".")[0]].append(name)
    return dict(groups)


@validated
def smooth(importance: Importance, beta: Share) -> PerWeight:
    """Move each importance a fraction ``beta`` of the way to its layer's mean (eqs. 2 and 3).

    A layer is the module that owns the parameters, weight and bias together.
    """
    smoothed = {}
    for names in layers(importance).values():
        size = sum(importance[name].numel() for name in names)
        layer_mean = sum(importance[name].sum() for name in names) / size  # eq. 2
        for name in names:
            smoothed[name] = (1 - beta) * importance[name] + beta * layer_mean  # eq. 3
    return smoothed


@validated
def shrinkage_risk(
    beta: NonNegative, *, spread: NonNegative, noise_variance: NonNegative, size: Count
) -> float:
    """Compute the expected total squared error of a layer's smoothed importances.

    This is β²S + σ²[1 + (p − 1)(1 − β)²], for uncorrelated noise with mean 0. It departs from
    PrivacyCD's eq. 18, which leaves out the cross term 2β(1 − β)σ².

    Args:
        beta: β, the smoothing factor. The formula holds above 1 too.
        spread: S, the sum of the true importances' squared distances from their mean.
        noise_variance: σ², the variance of each estimate's noise.
        size: p, the number of parameters in the layer.
    """
    return beta**2 * spread + noise_variance * (1 + (size - 1) * (1 - beta) ** 2)


@validated
def optimal_beta(*, spread: NonNegative, noise_variance: NonNegative, size: Count) -> float:
    """Compute β* = (p − 1)σ² / (S + (p − 1)σ²), at which :func:`shrinkage_risk` is least.

    Each β between 0 and 2β* beats no smoothing. With no noise to remove, the answer is 0.
    """
    removable = (size - 1) * noise_variance
    return removable / (spread + removable) if removable else 0.0
