"""Let a student check an answer to an exercise, without being shown the solution."""

import functools
import numbers
from collections.abc import Callable
from types import FunctionType
from typing import Any

from unlearnkit._core.checksums import checksum


class Checker:
    """Turns a function of ``assert`` statements about an answer into the check of an exercise.

    An answer is a value or a function. It has not been attempted while it is ``...``, or raises
    ``NotImplementedError``. Its mark is printed as a claim is, so that a wrong answer does not
    stop the notebook, and so that nbval can compare it.
    """

    def __init__(self, test: Callable[[Any], object]) -> None:
        self.test = test

    def __call__(self, answer: Any) -> None:
        """Print the mark of an answer. An error in the answer's own code is raised as it is."""
        try:
            fault = self._fault(answer)
        except NotImplementedError:
            print("Not attempted yet. Write your answer above, and run this cell again.")
        else:
            print("yes  The answer passes the check." if fault is None else f"NO   {fault}")

    def rejects(self, *answers: Any) -> bool:
        """Whether each of these answers fails an assertion."""
        return bool(answers) and all(self._fault(answer) is not None for answer in answers)

    def _fault(self, answer: Any) -> str | None:
        if answer is ...:
            raise NotImplementedError
        is_function = isinstance(answer, FunctionType)  # a model can be called too
        try:
            self.test(_returning(answer) if is_function else answer)
        except AssertionError as error:
            return str(error) or "The answer does not pass the check."
        return None


def _returning(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        if result is None:
            raise AssertionError("Your function returned nothing. Does it end with `return`?")
        return result

    return checked


def fingerprint(number: Any, figures: int = 2) -> str:
    """A code for a number rounded to some significant figures, from which it cannot be read off.

    It keeps a check from spoiling its exercise. It is no secret: trying numbers will find it.
    """
    if getattr(number, "ndim", None) == 0:  # a tensor or an array that holds one number
        number = number.item()
    if not isinstance(number, numbers.Real):
        raise AssertionError(f"The answer should be a number, and {number!r} is not.")
    return checksum(f"{float(number) + 0:.{figures - 1}e}")[:6]
