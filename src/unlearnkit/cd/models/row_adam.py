"""Adam for a table, at a cost that does not grow with the table.

Adam moves a row even in the steps that do not use it, as the row's momentum dies away. So a step
costs as much as the whole table, and an epoch grows with the square of the number of students.
torch's SparseAdam drops that coasting, and so is another optimiser, with other results.

But coasting has a closed form. With no gradient, the ratio m/√v of Adam's two averages shrinks by
r = β₁/√β₂ in each step. So a row can be left alone, and be moved by the whole sum when it is next
read. That equals Adam, but for rounding and the part played by ε.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unlearnkit.cd.exam import Array, Floats, Whole

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Adam's defaults
_R = BETA1 / BETA2**0.5
_SETTLED = 20_000  # from this step on, the corrections for bias are 1


class RowAdam:
    """Trains one table in place: ``read`` some rows, differentiate, and ``step``."""

    def __init__(self, table: Tensor, learning_rate: float) -> None:
        self.table, self.rate = table.detach().numpy(), learning_rate
        # A row's weights and its two averages lie side by side: one fetch from memory, not three.
        self.state = np.zeros_like(self.table, shape=(len(table), 3, table.shape[1]))
        self.state[:, 0] = self.table
        self.current = np.zeros(len(self.table), np.int64)  # the step that each row has reached
        self.steps = 0

    def read(self, index: Tensor) -> Tensor:
        """The rows ``index`` as Adam would have them now, ready to take a gradient."""
        rows, where = np.unique(index.numpy(), return_inverse=True)
        weight, mean, square = self._coast(rows)
        self._open = rows, torch.from_numpy(weight).requires_grad_(), mean, square
        return F.embedding(torch.from_numpy(where), self._open[1])

    def step(self) -> None:
        """Take Adam's step on the rows that were last read."""
        rows, weight, mean, square = self._open
        assert weight.grad is not None
        gradient = weight.grad.numpy()
        self.steps += 1
        mean += (1 - BETA1) * (gradient - mean)
        square += (1 - BETA2) * (gradient * gradient - square)
        root = (1 - BETA2**self.steps) ** 0.5
        size = self.rate * root / (1 - BETA1**self.steps)
        moved = weight.detach().numpy() - size * mean / (np.sqrt(square) + EPSILON * root)
        self._store(rows, moved, mean, square)

    def finish(self) -> None:
        """Bring every row up to date. Until then, the table is not Adam's."""
        everything = np.arange(len(self.table))
        for rows in np.array_split(everything, len(everything) // 1024 + 1):  # to stay in the cache
            self._store(rows, *self._coast(rows))
        self.table[:] = self.state[:, 0]

    def _coast(self, rows: Whole) -> tuple[Array, ...]:
        weight, mean, square = np.ascontiguousarray(self.state.take(rows, 0).swapaxes(0, 1))
        then = self.current[rows]
        idle = self.steps - then
        ahead, root = _coasting_sums()
        then, now = np.minimum(then, _SETTLED), min(self.steps, _SETTLED)
        factors = [self.rate * (ahead[then] - _R**idle * ahead[now]), EPSILON * root[then]]
        distance, floor, fade1, fade2 = np.array(
            [*factors, BETA1**idle, BETA2**idle], weight.dtype
        )[..., None]
        weight -= distance * mean / (np.sqrt(square) + floor)
        return weight, mean * fade1, square * fade2

    def _store(self, rows: Whole, *values: Array) -> None:
        self.state[rows] = np.stack(values, axis=1)
        self.current[rows] = self.steps


@cache
def _coasting_sums() -> tuple[Floats, Floats]:
    """For each step t: how far a row would coast from there for ever, and √(1 − β₂ᵗ) a step on.

    The first is Σ_k rᵏ √(1 − β₂ᵗ⁺ᵏ) / (1 − β₁ᵗ⁺ᵏ), in units of the learning rate times m/√v.
    """
    terms = 300  # r³⁰⁰ is 2e-14
    later = np.arange(1, _SETTLED + terms + 1)
    root = np.sqrt(1 - BETA2**later)
    return np.correlate(root / (1 - BETA1**later), _R ** later[:terms]), root
