"""One way to call CLUE, each baseline, each control, and a function of your own."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from torch import Tensor, nn

from unlearnkit._core.checks import check_choice
from unlearnkit.experiments.calling import Method, Offers, asked_for, call, check_call, name_of
from unlearnkit.methods.classifier import check_outcome
from unlearnkit.methods.clue import clue, get_recipe
from unlearnkit.methods.copying import editable_copy
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set
from unlearnkit.vision.baselines import (
    controls,
    finetuning,
    newton,
    projection,
    retaining,
    synthetic,
)
from unlearnkit.vision.data.images import Split
from unlearnkit.vision.unlearning.regrowth import regrow

CLUE_RECIPES = {f"clue-{name}": name for name in ("dependable", "text", "listing", "code")}

# The settings suit the shipped ResNet-20 for CIFAR-10, and 256 images.
BASELINES: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "ga": (finetuning.gradient_ascent, {"learning_rate": 8.7e-05, "epochs": 2}),
    "rl": (finetuning.random_labels, {"learning_rate": 0.0001, "epochs": 2}),
    "iu": (newton.influence, {"learning_rate": 23.0, "damping": 1000.0}),
    "be": (finetuning.boundary_expanding, {"learning_rate": 6.5e-05, "epochs": 2}),
    "bs": (finetuning.boundary_shrinking, {"learning_rate": 0.0001, "epochs": 2, "epsilon": 0.01}),
    "lu": (finetuning.lipschitz, {"learning_rate": 7.6e-05, "epochs": 2, "deviation": 0.1}),
    "unsir": (synthetic.unsir, {"learning_rate": 3.2e-06, "epochs": 2}),
    "salun": (finetuning.salun, {"learning_rate": 0.0001, "epochs": 2, "share": 0.1}),
    "zsu": (synthetic.zero_shot, {"learning_rate": 1e-05, "epochs": 2, "steps": 8}),
    "delete": (finetuning.delete, {"learning_rate": 0.0001, "epochs": 2}),
    "sfu": (newton.source_free, {"learning_rate": 0.021, "damping": 1.0}),
    "esc": (projection.erase_space, {"share": 0.03}),
}
CONTROLS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "drift": (controls.drift, {}),
    "mask": (controls.mask_output, {}),
}
WITH_RETAINED: dict[str, Callable[..., Any]] = {
    "scrub": retaining.scrub,
    "fine-tune": retaining.fine_tuning,
    "ssd": retaining.dampening,
}
METHODS = ("regrow", *CLUE_RECIPES, *BASELINES, *CONTROLS)
OFFERED = ("model", "images", "labels", "forget", "retain", "retained", "seed")


def forget(
    model: nn.Module,
    images: Tensor,
    labels: Tensor | int,
    *,
    method: Method = "regrow",
    seed: int = 0,
    **settings: Any,
) -> nn.Module:
    """Forget the classes in ``labels`` by any of the methods. Most need only their images.

    The first three arguments, the result and the warning are those of :func:`unlearnkit.clue`.
    The default is :func:`regrow`, the one method here that our audit does not undo at once. The
    others only hide a class. Of those, ``"clue-dependable"`` and ``"mask"`` carry over to any
    model. The rest have settings for the shipped ResNet-20 and 256 images, so tune
    ``learning_rate`` again for anything else.

    Args:
        method: ``"regrow"``; ``"clue-dependable"``, ``"clue-text"``, ``"clue-listing"`` or
            ``"clue-code"``; a baseline, ``"ga"``, ``"rl"``, ``"iu"``, ``"be"``, ``"bs"``,
            ``"lu"``, ``"unsir"``, ``"salun"``, ``"zsu"``, ``"sfu"``, ``"delete"`` or ``"esc"``; a
            control, ``"drift"`` or ``"mask"``; ``"scrub"``, ``"fine-tune"`` or ``"ssd"``, which
            need ``retained=``, a :class:`Split`; or :ref:`your own <add-a-method>`: a function of
            ``(model, images, labels)`` that returns a model. It gets copies, which it may edit,
            and the ``seed`` if it has such a parameter.
        seed: Decides each random draw.
        settings: For CLUE, the fields of a ``Recipe``. For a baseline, the keywords of its
            function, and the fields of ``SGD`` if it takes one. Otherwise, the function's keywords.
    """
    return resolve(method, settings)(model, images, labels, seed=seed)


def resolve(method: Method, settings: Mapping[str, Any]) -> Callable[..., nn.Module]:
    """The method with its settings, checked, as a function of ``(model, images, labels, seed)``."""
    settings = {name: value for name, value in settings.items() if name != "seed"}
    if callable(method):
        asked_for(method, OFFERED, settings)
        return partial(_on_a_copy, name_of(method), partial(_yours, method, settings))
    check_choice("method", method, (*METHODS, *WITH_RETAINED))
    if method in WITH_RETAINED:
        if "retained" not in settings:
            raise ValueError(
                f"{method} needs training images of the other classes. In Python, give them as "
                "retained=, a vision.Split."
            )
        retaining.check_settings(WITH_RETAINED[method], settings)
        return partial(WITH_RETAINED[method], **settings)
    if method == "regrow":
        if stale := {"learning_rate", "epochs"}.intersection(settings):
            raise ValueError(
                f"regrow, the default method, has no {min(stale)}. Leave it out, or name the "
                "method that it is meant for, such as clue-dependable."
            )
        check_call(regrow, OFFERED[:3], settings)
        return partial(regrow, **settings)
    if method in CLUE_RECIPES:
        return partial(clue, recipe=get_recipe(CLUE_RECIPES[method], **settings))
    edit, tuned = (BASELINES | CONTROLS)[method]
    arguments = _arguments(edit, tuned | settings)

    def edited(copy: nn.Module, forget_set: ForgetSet, _: int) -> nn.Module:
        edit(copy, forget_set, **arguments)
        return copy

    return partial(_on_a_copy, method, edited)


def _on_a_copy(
    name: str, edit: Callable[..., Any], model: nn.Module, *given: Any, seed: int
) -> Any:
    forget_set = check_forget_set(model, *given)
    with editable_copy(model, seed) as student:
        result = edit(student, forget_set, seed)
    check_outcome(result, forget_set.images, forget_set.labels, name)
    return result


def _yours(method: Any, settings: Any, model: nn.Module, forget_set: ForgetSet, seed: int) -> Any:
    def missing() -> None:
        raise ValueError(f"{name_of(method)} asks for the other classes' images. Give them too.")

    images, labels, _ = forget_set
    offers: Offers = {
        "model": lambda: model,
        "images": images.clone,
        "labels": labels.clone,
        "forget": lambda: Split((images * 255).round().byte().cpu(), labels.cpu().clone()),
        "retain": missing,
        "retained": missing,
        "seed": lambda: seed,
    }
    return call(method, offers, settings)


def _arguments(edit: Callable[..., None], settings: dict[str, Any]) -> dict[str, Any]:
    """Check the settings' names, and gather those that belong to the optimiser."""
    parameters = inspect.signature(edit).parameters
    own = [name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY]
    shared = [field.name for field in fields(finetuning.SGD)] if "sgd" in parameters else []
    for name in settings:
        check_choice("setting", name, [*shared, *own, "seed"])
    arguments = {name: settings[name] for name in own if name in settings}
    if shared:
        arguments["sgd"] = finetuning.SGD(**{n: settings[n] for n in shared if n in settings})
    return arguments
