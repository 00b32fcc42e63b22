"""The baselines that fine-tune on the forget images. They differ in their loss."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unlearnkit._core.checks import Count, NonNegative, Positive, Share, check_fields, validated
from unlearnkit.methods import classifier
from unlearnkit.methods.classifier import BATCH, Descent, logits, predict
from unlearnkit.methods.copying import PerWeight
from unlearnkit.methods.forget_set import ForgetSet
from unlearnkit.methods.last_layer import head_logits
from unlearnkit.methods.noise import add_noise


@dataclass(frozen=True)
class SGD:
    """Settings of SGD with momentum 0.9 and no weight decay (the supplement's section 2)."""

    learning_rate: NonNegative
    epochs: Count = 5
    batch_size: Count = 32
    train_mode: bool = False
    """Whether BatchNorm uses each batch's statistics, and moves its own towards them."""

    def __post_init__(self) -> None:
        check_fields(self)

    def descend(
        self,
        model: nn.Module,
        count: int,
        loss: Callable[[Tensor], Tensor],
        mask: PerWeight | None = None,
        order: torch.Generator | None = None,
    ) -> nn.Module:
        """Minimise ``loss(rows)`` over batches of the rows 0 to ``count`` − 1."""
        descent = Descent(model, self.learning_rate)
        model.train(self.train_mode)
        for batches in classifier.shuffled_epochs(count, self.batch_size, self.epochs, order):
            for rows in batches:
                descent.step(loss(rows), mask)
        return model

    def fit(self, model: nn.Module, images: Tensor, labels: Tensor) -> nn.Module:
        """Teach the model to give these images these labels."""
        return self.descend(
            model, len(images), lambda r: cross_entropy(logits(model, images[r]), labels[r])
        )


def gradient_ascent(model: nn.Module, request: ForgetSet, sgd: SGD) -> nn.Module:
    """GA: climb the training loss on the forget images (the supplement's eq. 1)."""
    images, labels = request.images, request.labels
    return sgd.descend(
        model, len(images), lambda r: -cross_entropy(logits(model, images[r]), labels[r])
    )


def random_labels(
    model: nn.Module, request: ForgetSet, sgd: SGD, mask: PerWeight | None = None
) -> nn.Module:
    """RL: each time that an image is seen, give it one of the retained labels at random."""
    retained = (~request.forgotten).nonzero()[:, 0]

    def loss(rows: Tensor) -> Tensor:
        wrong = retained[torch.randint(len(retained), rows.shape)]
        return cross_entropy(logits(model, request.images[rows]), wrong)

    return sgd.descend(model, len(request.images), loss, mask)


@validated
def salun(model: nn.Module, request: ForgetSet, sgd: SGD, *, share: Share = 0.5) -> nn.Module:
    """SalUn (Fan et al., 2024): RL on the ``share`` of weights with the largest forget gradient."""
    mask = classifier.salient_weights(model, request.images, request.labels, share)
    return random_labels(model, request, sgd, mask)


def delete(model: nn.Module, request: ForgetSet, sgd: SGD) -> nn.Module:
    """DELETE (Zhou et al., 2025): learn the original's answers, with the class masked out."""
    answers = predict(model, request.images).masked_fill(request.forgotten, -torch.inf)
    target = answers.softmax(dim=1)

    def loss(rows: Tensor) -> Tensor:
        student = logits(model, request.images[rows]).nan_to_num(torch.nan, neginf=-30)
        return cross_entropy(student, target[rows])  # KL(teacher ‖ student), plus a constant

    return sgd.descend(model, len(request.images), loss)


def boundary_expanding(model: nn.Module, request: ForgetSet, sgd: SGD) -> nn.Module:
    """BE (Chen et al., 2023): add an output, teach the images to go there, and take it away."""
    head = request.head.of(model)
    spare = copy.deepcopy(head).requires_grad_()  # of the right kind; its first output is used
    spare.reset_parameters()
    features: list[Tensor] = []

    def loss(rows: Tensor) -> Tensor:
        real = logits(model, request.images[rows])
        widened = torch.cat([real, head_logits(spare, features.pop())[:, :1]], dim=1)
        return -widened.log_softmax(dim=1)[:, -1].mean()

    with head.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0])):
        sgd.descend(nn.ModuleList([model, spare]), len(request.images), loss)
    return model


@validated
def boundary_shrinking(
    model: nn.Module, request: ForgetSet, sgd: SGD, *, epsilon: Share = 0.1
) -> nn.Module:
    """BS (Chen et al., 2023): relabel each image as the class across its nearest boundary.

    One FGSM step of size ``epsilon`` looks for that class. If the step does not cross a boundary,
    the runner-up is taken, so that no image is taught its old label.
    """
    nearest = []
    for part, truth in zip(request.images.split(BATCH), request.labels.split(BATCH), strict=True):
        images = part.clone().requires_grad_()
        (slope,) = torch.autograd.grad(cross_entropy(logits(model, images), truth), images)
        answers = predict(model, (part + epsilon * slope.sign()).clamp(0, 1))
        nearest.append(answers.masked_fill(request.forgotten, -torch.inf).argmax(dim=1))
    return sgd.fit(model, request.images, torch.cat(nearest))


@validated
def lipschitz(
    model: nn.Module, request: ForgetSet, sgd: SGD, *, deviation: Positive = 0.5
) -> nn.Module:
    """LU (Foster et al., 2024): flatten the model between each image and a noised copy (eq. 2).

    The copy's output is a fixed target in each step, and is not itself pulled.
    """

    def loss(rows: Tensor) -> Tensor:
        clean = request.images[rows]
        noised = add_noise(clean, "gaussian-std", (deviation, deviation))
        with torch.no_grad():
            target = logits(model, noised)
        rise: Tensor = (logits(model, clean) - target).norm(dim=1)
        run: Tensor = (clean - noised).flatten(1).norm(dim=1)
        return (rise / run.clamp(min=1e-8)).mean()

    return sgd.descend(model, len(request.images), loss)
