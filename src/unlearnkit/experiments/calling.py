"""How a method is called, in each domain: it gets what its parameters name.

A domain lists the names that it *offers*, such as ``("model", "forget", "retain", "seed")``. Where
one of a function's first three parameters has another name, it gets what the list has in its place.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from unlearnkit._core.checks import check_choice

Method = str | Callable[..., Any]
Offers = dict[str, Callable[[], Any]]
"""For each name on offer, what makes its value. Only those that are asked for are made."""


def name_of(method: Method) -> str:
    """What a method's row is called. An architecture is named in the same way."""
    if isinstance(method, str):
        return method
    if hasattr(method, "__name__"):
        return str(method.__name__)
    return name_of(method.func) if isinstance(method, partial) else type(method).__name__


def takes(function: Method, keyword: str) -> bool:
    """Whether a function has this parameter, and no ``partial`` has filled it."""
    if isinstance(function, partial) and keyword in function.keywords:
        return False
    return callable(function) and keyword in inspect.signature(function).parameters


def offer(function: Callable[..., Any], **keywords: Any) -> dict[str, Any]:
    """Those of the keywords, such as ``seed``, that the function asks for."""
    return {name: value for name, value in keywords.items() if takes(function, name)}


def asked_for(
    function: Callable[..., Any], offered: Sequence[str], settings: Collection[str]
) -> tuple[list[str], list[str]]:
    """The names that a function gets by place, and by keyword. Raise if it needs others."""
    by_place: list[str] = []
    for name, each in inspect.signature(function).parameters.items():
        is_positional = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        if each.kind is each.VAR_POSITIONAL:
            by_place += offered[len(by_place) : 3]
        if len(by_place) == 3 or not is_positional or name in settings:
            break
        if name not in offered and each.default is not each.empty:
            break  # it is a setting
        by_place.append(name if name in offered else offered[len(by_place)])
    given = [*by_place, *settings]
    by_keyword = [name for name in offered if takes(function, name) and name not in given]
    check_call(function, by_place, [*by_keyword, *settings])
    return by_place, by_keyword


def check_call(function: Callable[..., Any], places: Sequence[str], keys: Collection[str]) -> None:
    """Raise before any long work, unless the function takes these arguments and keywords."""
    signature, name = inspect.signature(function), name_of(function)
    if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        for key in keys:
            check_choice(f"setting of {name}", key, signature.parameters)
    try:
        signature.bind(*places, **dict.fromkeys(keys))
    except TypeError as error:
        call = f"{name}({', '.join(places)})"
        raise TypeError(f"{name} must be callable as {call}: {error}.") from None


def call(function: Callable[..., Any], offers: Offers, settings: Mapping[str, Any]) -> Any:
    """The model that a method returns, given what it asks for and its settings."""
    by_place, by_keyword = asked_for(function, list(offers), settings)
    keywords = {name: offers[name]() for name in by_keyword}
    result = function(*(offers[name]() for name in by_place), **keywords, **settings)
    if not (callable(result) or {"predict_proba", "predict_answers"}.intersection(dir(result))):
        raise TypeError(f"{name_of(function)} must return a model; got {result!r:.60}.")
    return result
