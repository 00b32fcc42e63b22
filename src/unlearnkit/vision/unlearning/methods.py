"""One way to call CLUE, each baseline, each control, and a function of your own."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import changed, check_choice
from unlearnkit.experiments.calling import Method, Offers, asked_for, call, name_of, offer, takes
from unlearnkit.methods.clue import RECIPES, distil
from unlearnkit.methods.forget_set import ForgetSet, check_forget_set, unlearned
from unlearnkit.vision.baselines import (
    controls,
    finetuning,
    newton,
    projection,
    retaining,
    synthetic,
)
from unlearnkit.vision.baselines.finetuning import SGD
from unlearnkit.vision.data.images import Split
from unlearnkit.vision.networks.fitting import Schedule
from unlearnkit.vision.unlearning.regrowth import regrow_blocks

# Each method's function, and the dataclass of any settings that are not keywords of the function.
# The baselines' settings suit the shipped ResNet-20 for CIFAR-10, and 256 images.
FUNCTIONS: dict[str, tuple[Callable[..., nn.Module], Any]] = {
    "regrow": (regrow_blocks, None),
    "clue-dependable": (distil, RECIPES["dependable"]),
    "clue-text": (distil, RECIPES["text"]),
    "clue-listing": (distil, RECIPES["listing"]),
    "clue-code": (distil, RECIPES["code"]),
    "ga": (finetuning.gradient_ascent, SGD(8.7e-05, epochs=2)),
    "rl": (finetuning.random_labels, SGD(0.0001, epochs=2)),
    "iu": (partial(newton.influence, learning_rate=23.0, damping=1000.0), None),
    "be": (finetuning.boundary_expanding, SGD(6.5e-05, epochs=2)),
    "bs": (partial(finetuning.boundary_shrinking, epsilon=0.01), SGD(0.0001, epochs=2)),
    "lu": (partial(finetuning.lipschitz, deviation=0.1), SGD(7.6e-05, epochs=2)),
    "unsir": (synthetic.unsir, SGD(3.2e-06, epochs=2)),
    "salun": (partial(finetuning.salun, share=0.1), SGD(0.0001, epochs=2)),
    "zsu": (partial(synthetic.zero_shot, steps=8), SGD(1e-05, epochs=2)),
    "delete": (finetuning.delete, SGD(0.0001, epochs=2)),
    "sfu": (partial(newton.source_free, learning_rate=0.021), None),
    "esc": (partial(projection.erase_space, share=0.03), None),
    "drift": (controls.drift, None),
    "mask": (controls.mask_output, None),
    "scrub": (retaining.scrubbing, retaining.SCRUB),
    "fine-tune": (retaining.fine_tuning, Schedule(1, 1, 1)),  # it takes only the changes to this
    "ssd": (retaining.dampening, None),
}
CONTROLS = ("drift", "mask")
OFFERED = ("model", "images", "labels", "forget", "request", "seed")


def retain_keywords(method: Method) -> list[str]:
    """The keywords by which a method asks for images of the other classes."""
    function = FUNCTIONS[method][0] if isinstance(method, str) and method in FUNCTIONS else method
    return [name for name in ("retain", "retained") if takes(function, name)]


METHODS = tuple(name for name in FUNCTIONS if not retain_keywords(name))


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
            ``(model, forget)`` or ``(model, images, labels)`` that returns a model. It gets copies,
            which it may edit. If it has a parameter ``retain``, give ``retained=`` for it.
        seed: Decides each random draw.
        settings: For CLUE, the fields of a ``Recipe``. For a baseline, the keywords of its
            function, and the fields of ``SGD`` if it takes one. Otherwise, the function's keywords.
    """
    return resolve(method, settings)(model, check_forget_set(model, images, labels), seed)


def resolve(method: Method, settings: Mapping[str, Any]) -> Callable[..., nn.Module]:
    """The method with its settings, checked, as a function of ``(model, request, seed)``.

    Each method, ours or yours, is a function that gets what its parameters name.
    """
    given = {name: value for name, value in settings.items() if name != "seed"}
    function, keywords = (method, given) if callable(method) else _ours(method, given)
    asks = retain_keywords(function)
    if asks == ["retain"] and "retained" in keywords:
        keywords["retain"] = keywords.pop("retained")
    if set(asks) - keywords.keys():
        raise ValueError(
            f"{name_of(method)} needs training images of the other classes. In Python, give them "
            "as retained=, a vision.Split."
        )
    asked_for(function, OFFERED, keywords)

    def edit(model: nn.Module, request: ForgetSet) -> Any:
        images, labels = request.images, request.labels
        offers: Offers = {
            "model": lambda: model,
            "images": images.clone,
            "labels": labels.clone,
            "forget": lambda: Split((images * 255).round().byte().cpu(), labels.cpu().clone()),
            "request": lambda: request,
            "seed": torch.initial_seed,  # which is the request's by now
        }
        return call(function, offers, keywords)

    # Hiding is so quick that trying it on 128 images would nearly double its cost.
    tried = 16 if is_hiding(method, settings) else 128
    return partial(unlearned, name_of(method), edit, tried=tried)


def is_hiding(method: Method, settings: Mapping[str, Any]) -> bool:
    """Whether a method edits the last layer alone, and leaves the other classes' rows be."""
    return method in ("clue-dependable", "mask") and settings.get("mask", "head") == "head"


def _ours(name: str, settings: dict[str, Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A name's function and its keywords. Settings that are fields of its dataclass go in there."""
    check_choice("method", name, FUNCTIONS)
    if name == "regrow" and (stale := {"learning_rate", "epochs"}.intersection(settings)):
        raise ValueError(
            f"regrow, the default method, has no {min(stale)}. Leave it out, or name the "
            "method that it is meant for, such as clue-dependable."
        )
    function, group = FUNCTIONS[name]
    parameters = inspect.signature(function).parameters.values()
    own = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    fields = vars(group) if group else {}
    for setting in settings:
        check_choice("setting", setting, [*fields, *own])
    changes = {field: settings.pop(field) for field in fields if field in settings}
    if group:
        group = changed(group, changes)  # which checks their values
    return function, settings | offer(function, sgd=group, recipe=group, changes=changes)
