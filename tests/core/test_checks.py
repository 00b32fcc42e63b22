"""Ranges that are stated in annotations."""

from dataclasses import dataclass
from inspect import signature

import pytest

from unlearnkit._core.checks import Count, Share, check_fields, validated


@validated
def work(steps: Count, share: Share = 0.5, *, most: Count | None = 1, loud: bool = False, note=""):
    return steps, share, most, loud, note


@dataclass
class Work:
    steps: Count
    share: Share = 0.5
    most: Count | None = 1
    loud: bool = False

    def __post_init__(self):
        check_fields(self)


def test_good_arguments_arrive_as_they_were_given():
    assert work(3, 1, most=None, note=-1) == (3, 1, None, False, -1)
    assert Work(3, most=None).most is None
    assert list(signature(work).parameters) == ["steps", "share", "most", "loud", "note"]


@pytest.mark.parametrize("checked", [work, Work])
@pytest.mark.parametrize(
    ("places", "keywords", "error", "message"),
    [
        ((0,), {}, ValueError, "steps must be a whole number, 1 or more; got 0"),
        ((), {"steps": 1.0}, TypeError, "steps must be a whole number"),
        ((None,), {}, TypeError, "steps must be"),
        ((1, 1.5), {}, ValueError, "share must be a number from 0 to 1"),
        ((1,), {"most": 0}, ValueError, "most must be"),
        ((1,), {"loud": "False"}, TypeError, "loud must be True or False"),
        ((1,), {"other": 0}, TypeError, "unexpected keyword argument 'other'"),
    ],
)
def test_a_bad_argument_is_named(checked, places, keywords, error, message):
    with pytest.raises(error, match=message):
        checked(*places, **keywords)
