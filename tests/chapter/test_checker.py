"""The marks that a student gets."""

import numpy as np
import pytest
import torch

from unlearnkit.chapter.exercises import Checker, fingerprint


@Checker
def check_double(double):
    if double(3) != 6:
        raise AssertionError("Twice 3 is 6.")


def unwritten(x):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("answer", "mark"),
    [
        (lambda x: 2 * x, "yes  "),
        (lambda x: x * x, "NO   Twice 3 is 6.\n"),
        (lambda x: None, "NO   Your function returned nothing"),
        (unwritten, "Not attempted"),
        (..., "Not attempted"),
    ],
)
def test_marks(answer, mark, capsys):
    check_double(answer)
    assert capsys.readouterr().out.startswith(mark)


def test_an_error_in_the_answer_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        check_double(lambda x: x / 0)


def test_a_model_reaches_the_check_as_it_is():
    seen, model = [], torch.nn.Identity()
    Checker(seen.append)(model)
    assert seen == [model]


def test_rejects_needs_each_answer_to_fail():
    assert check_double.rejects(lambda x: x, lambda x: -x)
    assert not check_double.rejects(lambda x: x, lambda x: x + x)
    assert not check_double.rejects()


def test_a_fingerprint_sees_only_the_leading_figures():
    same = (0.74, 0.7364, np.float32(0.744), torch.tensor(0.74), np.array(0.74))
    assert len({fingerprint(each) for each in same}) == 1
    assert len({fingerprint(each) for each in (0.74, 0.73, 74, -0.74, float("nan"))}) == 5
    assert fingerprint(0.741, 3) != fingerprint(0.742, 3)
    assert fingerprint(-0.0) == fingerprint(0)


@pytest.mark.parametrize("answer", ["0.74", None, [0.74, 0.82]])
def test_what_is_no_number_gets_a_mark(answer, capsys):
    Checker(fingerprint)(answer)
    assert capsys.readouterr().out.startswith("NO   The answer should be a number")
