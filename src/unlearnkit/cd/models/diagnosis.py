"""What every diagnosis network has, and the layers that ours are built from."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import skip_init

from unlearnkit.cd.exam import Exam, Floats, Unknown, Whole
from unlearnkit.cd.models.bank import Bank
from unlearnkit.cd.models.diagnoser import Diagnoser
from unlearnkit.methods.copying import copy_of

PREDICTION_BATCH = 4096  # answers predicted at a time


@dataclass(frozen=True)
class Origin:
    """How a network was trained, so that it can be trained again without a student.

    Attributes:
        settings: As they were given. The epochs that early stopping chose are not kept, since the
            leavers' answers had a say in those.
        answers: How many each student gave, by which to tell a cut-off export.
        listed: As the exam's. So is ``uneven``.
    """

    architecture: Any
    seed: int
    settings: Any
    answers: dict[str, int] = field(default_factory=dict, repr=False)
    listed: bool = True
    uneven: bool = False


class DiagnosisModel(nn.Module, Diagnoser):
    """A table of students, a table of items, and a rule that predicts an answer from their rows.

    Get a trained one from :func:`train`. An architecture of your own is a subclass that supplies
    ``respond``. Each other hook has a default: ``mastery``, ``constrain`` and ``item_tables``.

    Attributes:
        students: The ids of the rows of the student table.
        items: The items' ids.
        skills: The skills' names.
        origin: The architecture, seed and settings that :func:`train` was given, or None.
    """

    q_matrix: Tensor
    origin: Origin | None = None
    warm_up = 0  # steps of training before early stopping may end it
    monotone = False  # whether training keeps each linear layer's weights non-negative

    def __init__(self, data: Exam, dimension: int) -> None:
        super().__init__()
        self.students, self.items, self.skills = data.students, data.items, data.skills
        self.register_buffer("q_matrix", torch.from_numpy(data.q_matrix.astype(np.float32)))
        self.student = table(len(self.students), dimension)
        self.item = table(len(self.items), dimension)

    @property
    def bank(self) -> Bank:
        """The items, the skills and the Q-matrix."""
        return Bank(self.items, self.skills, self.q_matrix.bool().cpu().numpy())

    def respond(self, student_row: Tensor, item_row: Tensor, item: Tensor) -> Tensor:
        """The logit of each answer, from its rows of the two tables and its item's number."""
        raise NotImplementedError

    def respond_alike(self, student_row: Tensor, item_row: Tensor, item: Tensor) -> Tensor:
        """:meth:`respond` for items that need few skills between them, which may be quicker."""
        return self.respond(student_row, item_row, item)

    def mastery(self, student_row: Tensor) -> Tensor:
        """The mastery of each skill, for each row of the student table.

        By default it is the student's mean chance on the items that need the skill.
        """
        item = torch.arange(len(self.items), device=student_row.device)
        logits = (self.respond(r.expand(len(item), -1), self.item(item), item) for r in student_row)
        shares = self.q_matrix / self.q_matrix.sum(0).clamp(min=1)  # (items, skills)
        return torch.stack([each.sigmoid() @ shares for each in logits])

    def forward(self, student: Tensor, item: Tensor) -> Tensor:
        """The logit of a correct answer, for each pair of row numbers."""
        return self.respond(self.student(student), self.item(item), item)

    def item_tables(self) -> list[nn.Embedding]:
        """The tables that have a row for each item. A row of zeros is an item that nobody knows."""
        return [self.item]

    def constrain(self) -> None:
        """Set the linear layers' negative weights to 0.

        Training calls it after each step if the class sets ``monotone = True``, or replaces it.
        """
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.weight.detach().clamp_(min=0)

    def with_rows(self, students: tuple[str, ...], rows: Tensor) -> Self:
        """A copy with another student table."""
        old = self.student.weight
        clone = copy_of(self, {id(old): nn.Parameter(rows, old.requires_grad)})
        clone.student.num_embeddings, clone.students = len(rows), students
        if self.origin:
            answers = {s: self.origin.answers[s] for s in students if s in self.origin.answers}
            clone.origin = replace(self.origin, answers=answers)
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        shared = self.students, self.items, self.origin  # long, and never changed
        memo |= {id(each): each for each in shared}
        clone = memo[id(self)] = object.__new__(type(self))
        clone.__setstate__(copy.deepcopy(self.__dict__, memo))
        return clone

    def tensors(self, data: Exam, *, unknown: Unknown = "error") -> tuple[Tensor, Tensor, Tensor]:
        """Each answer's student row, item row and target, as ``forward`` and the loss take them."""
        student, item = map(self._on_device, self._pairs(data, unknown))
        return student, item, torch.from_numpy(data.correct).to(self.q_matrix)

    @torch.no_grad()
    def _chances(self, student: Whole, item: Whole) -> Floats:
        pairs = in_batches([self._on_device(student), self._on_device(item)], PREDICTION_BATCH)
        logits = torch.cat([self.respond(self._embed(s), self.item(i), i) for s, i in pairs])
        return logits.cpu().double().sigmoid().numpy()

    @torch.no_grad()
    def _diagnoses(self, rows: Whole) -> Floats:
        return self.mastery(self._embed(self._on_device(rows))).cpu().double().numpy()

    def _only(self, rows: Whole) -> Self:
        students = tuple(self.students[row] for row in rows.tolist())
        return self.with_rows(students, self.student.weight.detach()[self._on_device(rows)])

    def _embed(self, rows: Tensor) -> Tensor:
        return torch.where(rows[:, None] >= 0, self.student.weight[rows], 0)

    def _on_device(self, rows: Whole) -> Tensor:
        return torch.from_numpy(rows).to(self.q_matrix.device)


Model = TypeVar("Model", bound=DiagnosisModel)


def after_step(model: DiagnosisModel) -> None:
    """Apply the model's constraint, if its architecture has one."""
    if model.monotone or type(model).constrain is not DiagnosisModel.constrain:
        model.constrain()


def in_batches(columns: Sequence[Tensor], size: int) -> list[tuple[Tensor, ...]]:
    """Cut tensors of one length into batches, in order."""
    return list(zip(*(column.split(size) for column in columns), strict=True))


def answer_loss(logit: Tensor, correct: Tensor) -> Tensor:
    """The cross-entropy of each answer."""
    return F.binary_cross_entropy_with_logits(logit, correct, reduction="none")


def table(rows: int, dimension: int) -> nn.Embedding:
    """An embedding of zeros."""
    return nn.Embedding(rows, dimension, _weight=torch.zeros(rows, dimension))


def linear(inputs: int, outputs: int, *, bias: bool = True) -> nn.Linear:
    """A linear layer of zeros."""
    layer: nn.Linear = skip_init(nn.Linear, inputs, outputs, bias=bias)
    for parameter in layer.parameters():
        parameter.detach().zero_()
    return layer


def draw(weight: Tensor, generator: torch.Generator, gain: float = 1.0) -> Tensor:
    """Fill a weight with Xavier's normal draw."""
    return nn.init.xavier_normal_(weight.detach(), gain, generator)


class Dropout(nn.Module):
    """Dropout with its own random numbers: a byte for each unit, so ``rate`` is in 256ths."""

    def __init__(self, rate: float, seed: int) -> None:
        super().__init__()
        self.cut, self.rng = min(round(256 * rate), 255), np.random.default_rng(seed)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        keep = np.frombuffer(self.rng.bytes(x.numel()), np.uint8) >= self.cut
        scaled = keep * np.float32(256 / (256 - self.cut))
        return x * torch.from_numpy(scaled).to(x).view_as(x)


def monotone_network(
    sizes: Sequence[int],
    activation: Callable[[], nn.Module],
    dropout: float,
    generator: torch.Generator,
    gain: float,
) -> nn.Sequential:
    """Linear layers with non-negative weights, whose output starts at 0 for an input of 0.

    Weights of one sign add up, so ``gain`` is below 1. Each bias starts by cancelling what the
    layer below puts out at rest, which for a sigmoid is 0.5 from each unit.
    """
    modules: list[nn.Module] = []
    rest = float(activation()(torch.zeros(())))
    for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
        layer = linear(inputs, outputs)
        draw(layer.weight, generator, gain).abs_()
        if depth:
            layer.bias.detach().sub_(rest * layer.weight.detach().sum(1))
            modules.append(activation())
            if dropout:
                modules.append(Dropout(dropout, int(torch.randint(2**31, (), generator=generator))))
        modules.append(layer)
    return nn.Sequential(*modules)
