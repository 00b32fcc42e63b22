"""One request to forget examples, on a model that a user brings."""

import warnings
from collections.abc import Collection
from typing import Any

from torch import nn

from unlearnkit.experiments.calling import Method, name_of
from unlearnkit.experiments.trials import filled
from unlearnkit.instances.examples import Examples, twins_in
from unlearnkit.instances.methods import FROM_FRESH, FUNCTIONS, OFFERED, ExamplesJob, run
from unlearnkit.instances.reading import as_given, as_sets
from unlearnkit.instances.scores import percent_right
from unlearnkit.instances.trainers import Train
from unlearnkit.instances.training import DEFAULT, Training
from unlearnkit.methods.afresh import check_base, pretrained_parts
from unlearnkit.methods.classifier import check_model, refuse_script
from unlearnkit.methods.copying import frozen, trainable

FINE_TUNING = Training(learning_rate=1e-4)  # the usual rate would undo a pretraining


def forget(
    model: Any,
    forget: Any,
    retain: Any,
    method: Method = "retrain",
    *,
    train: Train | None = None,
    base: nn.Module | None = None,
    training: Training | None = None,
    frozen_is_clean: bool = False,
    clean: Collection[str] = (),
    twins: bool = False,
    seed: int | None = None,
    **settings: Any,
) -> Any:
    """Return a copy of a classifier that has forgotten some examples. The default is exact.

    The default trains a new model on ``retain``, by your own ``train`` if you give that. Otherwise
    our loop starts from ``base``, or else draws each weight afresh.
    :ref:`Nothing of the old model is kept <what-is-kept>` unless you vouch for it. State that no
    layer can reset, such as a moving average or a pruning mask, is refused by name.

    Args:
        model: Any module from inputs to logits, or with ``train`` any classifier. It is left as it
            was. Each method but ``"retrain"`` needs a module.
        forget: The examples to forget, :ref:`in any of several forms <example-forms>`.
        retain: All the others that it was trained on.
        method: One of :data:`METHODS`, of which ``"retrain"`` and ``"scratch"`` are exact; or a
            function of ``(model, forget, retain)`` that returns a model. That gets copies, and the
            ``seed`` if it has such a parameter.
        train: A function ``train(x, y, seed)`` that returns a new model, :ref:`as yours was made
            <own-training>`.
        base: The model from before it met these data: the pretrained one, or a newly built one.
        training: How to train. By default it is as :func:`train` trained this model, or else ours.
        frozen_is_clean: Your word that the frozen layers never learned from these examples, as
            with someone else's pretrained ones. They are then kept. Without it or ``base``, a
            partly frozen model is refused.
        clean: The same word for other parts, by name, such as a fixed table of positions.
        twins: Your word that the forget rows which are in ``retain`` too are other people's copies.
        seed: Decides each random draw. By default it is 0, but a certificate's noise then comes
            from the system's entropy.
        settings: The method's keywords.

    Warns:
        UserWarning: The model's own training is unknown; a few forget rows are in ``retain`` too;
            or the copy is over 5 points less accurate on ``retain`` than the model was.
    """
    settings = filled(method, settings, FUNCTIONS, OFFERED)
    sets = {"the forget set": forget, "the retain set": retain}
    is_theirs = train is not None and (method == "retrain" or not isinstance(model, nn.Module))
    if is_theirs:  # no method of ours touches the weights
        (theirs, ours), classes = as_given(sets), None
    else:
        _check_editable(model, base, frozen_is_clean)
        (theirs, ours), classes = as_sets(sets, model)
    before = percent_right(model, ours, ours, theirs)
    if not twins:
        _check_apart(theirs, ours)

    known = training or getattr(model, "trained_by", None)
    training = known or (FINE_TUNING if base and pretrained_parts(base) else DEFAULT)
    start = None if base is None else lambda: base
    clean = [clean] if isinstance(clean, str) else clean
    job = ExamplesJob(model, model, theirs, ours, training, seed or 0, seed, train, start, clean)
    edited = run(method, settings, job)
    is_afresh = method in FROM_FRESH and not is_theirs
    if base is not None and is_afresh:  # so that the next request asks for it too
        vars(edited).update(pretrained=True, trained_by=known)
    if classes:
        vars(edited)["classes_"] = classes

    if is_afresh and not known:
        advice = "" if base else " If it was fine-tuned, its pretraining is lost: give base=."
        warnings.warn(
            f"It is not known how this model was trained, so {training} stood in. Test the new "
            f"model, or give your own training=.{advice}",
            stacklevel=2,
        )
    after = percent_right(edited, ours, ours, theirs)
    if after < before - 5:
        warnings.warn(
            f"{name_of(method)} took the accuracy on the retain set from {before:.0f}% to "
            f"{after:.0f}%. Try milder settings, or a training= with more steps.",
            stacklevel=2,
        )
    return edited


def _check_editable(model: Any, base: nn.Module | None, is_clean: bool) -> None:
    if hasattr(model, "predict_proba") and not isinstance(model, nn.Module):
        raise TypeError(f"To retrain a {type(model).__name__}, give train=, your own training.")
    refuse_script(check_model(model), "Forgetting has to draw or edit the weights")
    if base is not None:
        check_base(model, base)
    elif frozen(model) and not is_clean:
        raise ValueError(
            "Some of the model's weights are frozen, and would keep what they know. If they never "
            "learned from these examples, pass frozen_is_clean=True. If they did, call "
            "model.requires_grad_() first."
        )
    elif is_clean and not trainable(model):
        raise ValueError(
            "All the model's weights are frozen, so frozen_is_clean=True would keep them all. Call "
            "requires_grad_() on the layers that learned from these examples."
        )


def _check_apart(theirs: Examples, ours: Examples) -> None:
    """Some rows have twins that stay. If far more do than is usual, they were not taken out."""
    both, usual = twins_in(theirs, ours)
    message = (
        f"{both} of the {len(theirs.y)} forget rows are in the retain set too, and would be "
        "learned again. Take them out. If they are twins that should stay, pass twins=True."
    )
    if both > usual + 0.2 * len(theirs.y):
        raise ValueError(message)
    if both:
        warnings.warn(message, stacklevel=3)
