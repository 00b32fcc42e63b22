"""The baselines that take one Newton step, θ + α H⁻¹ ∇L(forget set). They differ in their H.

The H that theory asks for is the retain set's. Both have to guess it from the forget images, as a
sum of outer products VᵀV, which is inverted through its small side.
"""

import math

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from unlearnkit._core.checks import Count, NonNegative, Positive, validated
from unlearnkit._core.progress import progress
from unlearnkit.methods import classifier
from unlearnkit.methods.copying import PerWeight, trainable
from unlearnkit.methods.forget_set import ForgetSet
from unlearnkit.methods.last_layer import head_inputs, pool

MEMORY_LIMIT = 2**28  # numbers in IU's V
RANK = 32  # rows of SFU's


@validated
def influence(
    model: nn.Module,
    request: ForgetSet,
    *,
    learning_rate: NonNegative,
    damping: Positive = 1.0,
    samples: Count = 128,
) -> nn.Module:
    """IU (Jia et al., 2023): H is the empirical Fisher matrix of up to ``samples`` images, + λI."""
    images, labels = request.images, request.labels
    weights = trainable(model)
    size = sum(weight.numel() for weight in weights.values())
    rows = torch.randperm(len(images))[: max(1, min(samples, MEMORY_LIMIT // size))]

    def slope(some: Tensor | slice) -> Tensor:
        gradients = classifier.mean_gradient(model, images[some], labels[some])
        return torch.cat([values.flatten() for values in gradients.values()])

    factor = images.new_empty(len(rows), size)
    for i, row in enumerate(progress(rows.split(1), "Gradients")):
        factor[i] = slope(row) / len(rows) ** 0.5
    _add(weights, learning_rate * solve(factor, damping, slope(slice(None))))
    return model


@validated
def source_free(
    model: nn.Module,
    request: ForgetSet,
    *,
    learning_rate: NonNegative,
    damping: Positive = 1.0,
    samples: Count = 2000,
) -> nn.Module:
    """SFU (Ahmed et al., 2025), on the last layer, in which any classifier is linear.

    H is fitted to the changes of the forget loss under ``samples`` pairs of perturbations.
    ``damping`` is in units of H's mean eigenvalue. The paper's final noise is left out.
    """
    head = request.head.of(model)
    features = head_inputs(model, head, request.images).cpu().double()  # Apple's MPS has no float64
    weights: PerWeight = dict(head.named_parameters())
    start = parameters_to_vector(weights.values()).detach().cpu().double()

    def loss(vector: Tensor) -> Tensor:
        output = functional_call(head, _split(vector, weights), features)
        return cross_entropy(pool(output), request.labels.cpu())

    # Small enough to move a logit by about a hundredth.
    scale = 0.01 / (1 + features.square().mean().item() * head.weight[0].numel()) ** 0.5
    steps = torch.randn(samples, len(start), dtype=torch.float64)
    # Over a pair ±δ, the gradient's term in the paper's eq. 3 cancels, and δᵀHδ is left to fit.
    losses = torch.vmap(loss, chunk_size=50)
    sums = losses(start + scale * steps) + losses(start - scale * steps)
    factor = fit_hessian(steps, (sums - 2 * loss(start)) / scale**2)
    mean_eigenvalue = max(float(factor.square().sum()) / len(start), 1e-12)
    slope = torch.func.grad(loss)(start)
    _add(weights, learning_rate * solve(factor, damping * mean_eigenvalue, slope))
    return model


def fit_hessian(steps: Tensor, curvatures: Tensor) -> Tensor:
    """A factor V of the H = VᵀV for which δᵀHδ comes nearest to each step's curvature.

    The paper solves a semi-definite program. Fitting V, of at most ``RANK`` rows, keeps H positive
    semi-definite too, and needs no matrix as large as H.
    """
    size, unit = steps.shape[1], curvatures.abs().mean().clamp(min=1e-30)
    factor = (torch.randn(min(size, RANK), size).to(steps) * 0.01 / size**0.5).requires_grad_()
    optimiser = torch.optim.LBFGS(
        [factor], max_iter=60, history_size=10, line_search_fn="strong_wolfe"
    )

    def misfit() -> Tensor:
        error: Tensor = ((steps @ factor.T).square().sum(dim=1) - curvatures / unit).square().mean()
        (factor.grad,) = torch.autograd.grad(error, factor)
        return error.detach()

    optimiser.step(misfit)
    fitted: Tensor = factor.detach() * math.sqrt(unit)
    return fitted


def solve(factor: Tensor, damping: float, vector: Tensor) -> Tensor:
    """(VᵀV + λI)⁻¹ times a vector, by Woodbury's identity."""
    small = (factor @ factor.T).cpu().double() + damping * torch.eye(len(factor))
    inner: Tensor = torch.linalg.solve(small, (factor @ vector).cpu().double()).to(factor)
    return (vector - factor.T @ inner) / damping


def _split(vector: Tensor, weights: PerWeight) -> PerWeight:
    """Cut a vector into the shapes of these parameters."""
    parts = vector.split([weight.numel() for weight in weights.values()])
    return {name: part.view(weights[name].shape) for name, part in zip(weights, parts, strict=True)}


@torch.no_grad()
def _add(weights: PerWeight, step: Tensor) -> None:
    for name, part in _split(step, weights).items():
        weights[name].add_(part.to(weights[name]))
