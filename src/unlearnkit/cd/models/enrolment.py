"""Diagnose students who came after training, and change nothing for the others."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from unlearnkit.cd.exam import Exam
from unlearnkit.cd.models.diagnosis import DiagnosisModel, answer_loss
from unlearnkit.cd.models.sisa import ShardedModel
from unlearnkit.cd.models.tally import Tally, train_tally
from unlearnkit.methods.copying import evaluating


def enrol(model: DiagnosisModel | ShardedModel | Tally, answers: Exam) -> Any:
    """Return a copy of the model with a row for each new student, fitted to their answers alone.

    Each row is the most probable one, if new students are spread as the model's own are. So a
    student with few answers stays near the average. No other weight moves, and
    ``model.without(students)`` therefore forgets such a student exactly.

    A :class:`Tally` counts the answers in, so it becomes the model that training on everybody
    would give. It takes new items too. A :class:`ShardedModel` enrols each student in their shard.

    Args:
        model: A trained model. It is left as it was.
        answers: The new students' answers, to items that the model knows, as from :func:`read`.
    """
    ids = [answers.students[row] for row in np.unique(answers.student_index)]
    if not ids:
        raise ValueError("There are no answers to fit. Check what was selected.")
    if known := sorted(set(ids).intersection(model.students)):
        raise ValueError(
            f"The model already has {len(known):,} of these students, such as {known[0]!r}. Pass "
            "only the new ones' answers, as in data.without(...)."
        )
    answers = answers.among(ids)
    if isinstance(model, ShardedModel):
        return model.joined(answers, enrol)
    if isinstance(model, Tally):
        return model.joined(train_tally(answers))
    _, item, correct = model.tensors(answers, unknown="stranger")
    table = model.student.weight.detach()
    mean = table.mean(0)
    _, spreads, axes = torch.linalg.svd((table - mean) / len(table) ** 0.5, full_matrices=False)
    basis = spreads[:, None] * axes  # a row is mean + z @ basis, and z is standard normal
    z = table.new_zeros(len(ids), len(basis)).requires_grad_()
    optimiser = torch.optim.LBFGS([z], max_iter=200, line_search_fn="strong_wolfe")

    def surprise() -> Tensor:
        rows = (mean + z @ basis)[answers.student_index]
        logit = model.respond(rows, model.item(item).detach(), item)
        total = answer_loss(logit, correct).cpu().double().sum() + z.square().sum().cpu() / 2
        (z.grad,) = torch.autograd.grad(total, z)
        return total.detach()

    with evaluating(model):
        optimiser.step(surprise)
    return model.with_rows((*model.students, *ids), torch.cat([table, mean + z.detach() @ basis]))
