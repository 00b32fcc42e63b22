"""A method is a name or a function, and a trial is a method with its settings.

Forgetting, studies, sweeps and audits all take their methods through here.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

from unlearnkit._core.checks import Range, check_choice

Method = str | Callable[..., Any]
Trial = tuple[Method, Mapping[str, Any]]
Trials = Method | Trial | Iterable[Method | Trial]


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


def asked_for(method: Method) -> list[str]:
    """The parameters by which a function asks for the retained data."""
    return [name for name in ("retained", "retain") if takes(method, name)]


def check_call(function: Callable[..., Any], arguments: str, settings: Iterable[str] = ()) -> None:
    """Raise before any long work, unless the function takes these arguments and settings."""
    signature, keywords = inspect.signature(function), dict.fromkeys(settings)
    keywords |= offer(function, seed=None)
    if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        for name in keywords:
            check_choice(f"setting of {name_of(function)}", name, signature.parameters)
    try:
        signature.bind(*arguments.split(), **keywords)
    except TypeError as error:
        name = name_of(function)
        raise TypeError(f"{name} must be callable as {name}({arguments}): {error}.") from None


def returned_model(method: Method, result: Any) -> Any:
    """What a user's method has returned, if that is a model."""
    if not hasattr(result, "named_parameters"):
        raise TypeError(f"{name_of(method)} must return a model; got {result!r:.60}.")
    return result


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
        reserved = callable(method) and name in ("original", "retrain", *taken)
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
    ranges: Mapping[str, Range],
) -> dict[str, Any]:
    """A method's settings, checked, and with its defaults, where methods are plain functions.

    Args:
        method: A name, or a user's function of ``(model, forget, retain)``.
        settings: Those that were given.
        functions: Each name's function. Its settings are its keywords that are in ``ranges``.
        ranges: What each setting may be.
    """
    if callable(method):
        check_call(method, "model, forget, retain", [*settings, *offer(method, tokenizer=None)])
        return dict(settings)
    check_choice("method", method, functions)
    parameters = inspect.signature(functions[method]).parameters
    defaults = {name: each.default for name, each in parameters.items() if name in ranges}
    if settings and not defaults:
        raise ValueError(f"{method} has no settings. Leave out {', '.join(settings)}.")
    for name, value in settings.items():
        check_choice(f"setting of {method}", name, defaults)
        if value is not None or defaults[name] is not None:
            ranges[name].check(name, value)
    return defaults | dict(settings)
