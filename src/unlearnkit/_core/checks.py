"""Argument checks whose errors name the cause and the remedy."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import wraps
from importlib.util import find_spec
from inspect import signature
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, TypeVar, cast, get_args

Thing = TypeVar("Thing")
Function = TypeVar("Function", bound=Callable[..., Any])


class DataUnavailableError(FileNotFoundError):
    """A data set is in no local folder, and could not be downloaded."""


@dataclass(frozen=True)
class Range:
    """The finite numbers from ``low`` to ``high``, without the two ends if ``strict``."""

    low: float
    high: float = math.inf
    strict: bool = False
    whole: bool = False

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        low, high = (f"{end:.10g}" for end in (self.low, self.high))
        if self.high == math.inf:
            return f"{kind} above {low}" if self.strict else f"{kind}, {low} or more"
        if self.strict:
            return f"{kind} above {low} and below {high}"
        return f"{kind} from {low} to {high}"

    def check(self, name: str, value: Any) -> None:
        """Raise ``TypeError`` or ``ValueError`` unless ``value`` is in the range."""
        kind: type = Integral if self.whole else Real
        if isinstance(value, bool) or not isinstance(value, kind):
            raise TypeError(f"{name} must be {self}; got the {type(value).__name__} {value!r}.")
        if value not in self:
            raise ValueError(f"{name} must be {self}; got {value}.")

    def __contains__(self, value: Any) -> bool:
        inside = self.low < value < self.high if self.strict else self.low <= value <= self.high
        return bool(inside and value != math.inf)


FRACTION = Range(0, 1)
POSITIVE = Range(0, strict=True)
COUNT = Range(1, whole=True)
SEED = Range(0, 2**32 - 1, whole=True)

# Types that carry their range. `validated` and `check_fields` hold a value to it.
Share = Annotated[float, FRACTION]
Positive = Annotated[float, POSITIVE]
NonNegative = Annotated[float, Range(0)]
Count = Annotated[int, COUNT]
Seed = Annotated[int, SEED]


def validated(function: Function) -> Function:
    """Have each call check its arguments first, so that ``epochs: Count`` refuses 0."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(signature(function).parameters, args, strict=False)) | kwargs
        for name, value in given.items():
            check_type(name, value, function.__annotations__.get(name))
        return function(*args, **kwargs)

    return cast(Function, call)


def check_fields(settings: Any) -> None:
    """The same check, for the fields of a dataclass."""
    for field in fields(settings):
        check_type(field.name, getattr(settings, field.name), field.type)


def check_type(name: str, value: Any, annotation: Any) -> None:
    """Only flags and ranges are checked. ``Count | None`` lets ``None`` pass."""
    if annotation is bool:
        check_flag(name, value)
    elif value is not None or NoneType not in get_args(annotation):
        for kind in (annotation, *get_args(annotation)):
            for allowed in getattr(kind, "__metadata__", ()):  # what Annotated adds to a type
                allowed.check(name, value)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise ``ValueError`` unless ``value`` is one of ``choices``; suggest the nearest."""
    if isinstance(value, str) and value in choices:
        return
    near = get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise ValueError(f"Unknown {name} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def check_flag(name: str, value: object) -> None:
    """Raise ``TypeError`` unless ``value`` is a bool: the text ``"False"`` would count as true."""
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False; got {value!r}.")


def require_extra(extra: str, *modules: str) -> None:
    """Raise ``ImportError``, with the command that mends it, if any of ``modules`` is missing."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise ImportError(
            f"This part of unlearnkit needs {', '.join(missing)}. Install the {extra!r} extra: "
            f'run pip install ".[{extra}]" in a clone, or add [{extra}] to the wheel\'s name.'
        )


def by_name(kind: str, things: Iterable[Thing], name: Callable[[Thing], str]) -> dict[str, Thing]:
    """Each thing under its name. Two of one name are an error, since a table would mix them."""
    named: dict[str, Thing] = {}
    for thing in things:
        if name(thing) in named:
            raise ValueError(f"Two {kind} have one name, {name(thing)!r}. Rename one, or drop it.")
        named[name(thing)] = thing
    return named


def changed(settings: Thing, changes: Mapping[str, Any]) -> Thing:
    """A dataclass of settings, with some of its fields changed."""
    for name in changes:
        check_choice("setting", name, vars(settings))
    return type(settings)(**{**vars(settings), **changes})
