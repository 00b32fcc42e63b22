"""A method is a name or a function, and a trial is a method with its settings.

Forgetting, studies, sweeps and audits all take their methods through here.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from unlearnkit._core.checks import check_choice, check_type
from unlearnkit._core.checksums import Fingerprints
from unlearnkit.experiments.calling import Method, asked_for, name_of

ENDS = ("original", "retrain")  # the rows that each comparison starts with
Trial = tuple[Method, Mapping[str, Any]]
Trials = Method | Trial | Iterable[Method | Trial]


def as_trials(
    given: Trials, everything: Sequence[str], *, one_each: bool = False, taken: Collection[str] = ()
) -> list[tuple[Method, dict[str, Any]]]:
    """Each method with its settings. Text may list names, and ``"all"`` stands for ``everything``.

    Two methods may not share a name, nor take one of ``taken``, ``original`` or ``retrain``. With
    ``one_each``, neither may two settings of one method.
    """
    trials: list[tuple[Method, dict[str, Any]]] = []
    for each in _listed(given):
        method, settings = each if _is_pair(each) else (each, {})
        if isinstance(method, str):
            names = everything if method.lower() == "all" else [method.lower()]
            trials += [(name, dict(settings)) for name in names]
        elif callable(method):
            trials.append((method, dict(settings)))
        else:
            raise TypeError(f"A method is a name, a function or (either, settings); got {each!r}.")
    first: dict[str, tuple[Method, dict[str, Any]]] = {}
    for method, settings in trials:
        name = name_of(method)
        earlier, its_settings = first.setdefault(name, (method, settings))
        reserved = callable(method) and name in (*ENDS, *taken)
        if reserved or earlier != method or (one_each and its_settings != settings):
            raise ValueError(
                f"Two rows would be called {name!r}. Give each function a __name__ of its own. To "
                "try several settings of one method, use sweep."
            )
    return list(first.values()) if one_each else trials


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return given.replace(",", " ").split()
    is_one = _is_pair(given) or callable(given) or not isinstance(given, Iterable)
    return [given] if is_one else given


def _is_pair(given: Any) -> bool:
    """Whether it is a method with its settings."""
    return isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], Mapping)


def grid(*methods: Method, **values: Iterable[Any]) -> list[Trial]:
    """Each method with each combination of the values, as in ``grid("bs", epochs=[2, 5])``."""
    lists = {}
    for name, each in values.items():
        is_list = isinstance(each, Iterable) and not isinstance(each, str)
        lists[name] = list(each) if is_list else []
        if not lists[name]:
            raise ValueError(f"{name} must list the values to try, as in {name}=[{each!r}].")
    settings = [dict(zip(lists, each, strict=True)) for each in product(*lists.values())]
    return [(method, dict(each)) for method in methods for each in settings]


def filled(
    method: Method,
    settings: Mapping[str, Any],
    functions: Mapping[str, Callable[..., Any]],
    offered: Sequence[str],
) -> dict[str, Any]:
    """A method's settings, checked, and with its defaults, where methods are plain functions.

    Args:
        method: A name, or a user's function of ``(model, forget, retain)``.
        settings: Those that were given.
        functions: Each name's function. It takes a job, and then its settings, whose annotations
            say what they may be.
        offered: What a user's function may ask for.
    """
    if callable(method):
        asked_for(method, offered, settings)
        return dict(settings)
    check_choice("method", method, functions)
    defaults = functions[method].__kwdefaults__ or {}
    if settings and not defaults:
        raise ValueError(f"{method} has no settings. Leave out {', '.join(settings)}.")
    for name, value in settings.items():
        check_choice(f"setting of {method}", name, defaults)
        check_type(name, value, functions[method].__annotations__[name])
    return defaults | dict(settings)


def as_json(settings: Mapping[str, Any]) -> str:
    """Settings for a row. A value that JSON lacks, such as a tensor, gets its fingerprint."""

    def plain(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else Fingerprints()(value)[:12]

    return json.dumps(settings, default=plain)
