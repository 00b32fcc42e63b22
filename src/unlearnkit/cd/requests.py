"""Forget students in a trained model."""

from collections.abc import Callable
from copy import deepcopy
from time import perf_counter
from typing import Any, Generic, TypeVar, cast

from unlearnkit._core.checks import SEED, check_choice
from unlearnkit.cd.exam import Exam, Ids, as_ids
from unlearnkit.cd.methods import FUNCTIONS, Importance, ImportanceCache, importance, resolve
from unlearnkit.cd.models.diagnoser import Diagnoser
from unlearnkit.cd.models.diagnosis import DiagnosisModel
from unlearnkit.experiments.calling import Method, Offers, call
from unlearnkit.methods.copying import copy_of, seeded

_DELETE = ("retrain", "erase", "sisa")  # which need no answers of those who leave
Either = TypeVar("Either", bound=Diagnoser)


def forget(
    model: Either,
    data: Exam,
    students: Ids,
    method: Method = "retrain",
    *,
    cache: ImportanceCache | None = None,
    seed: int = 0,
    **settings: Any,
) -> Either:
    """Return a new model, which has forgotten some students. The default is exact.

    ``"retrain"``
        Trains the network again without them, with the architecture, settings and seed that it
        keeps as its ``origin``. Nothing of the old weights goes into it, so each other student's
        diagnosis moves a little. ``data`` may have the leavers or not. For a model that keeps no
        origin, as in an older file, give ``settings=cd.Settings(...)`` and ``seed``.

        A :class:`Tally` gets to the same end by subtraction, and needs only the leavers' answers.
        A :class:`ShardedModel` trains only their shards again, also under the name ``"sisa"``.
    ``"erase"``
        Removes their rows and ids, and fits each item again on the other students' answers. Items
        with under 100 of those start from nothing. A little ``noise``, in standard errors, covers
        what remains in the other weights, which do not change. It never reads the answers of
        students whom the new model lacks, so ``data`` may have them or not. It is approximate:
        where items have few answers, :func:`audit` can take the noise off and find the students.
        A tally or a sharded model forgets exactly under this name too.

    The other methods are no deletion. The students' ids and their edited rows stay in the model,
    and still reveal how well they did. The result has no ``origin``.

    ``"hif"``
        :func:`~unlearnkit.hif`, with its ``alpha``, ``strength`` and ``beta``.
    ``"fim"``
        The same with β = 0.
    ``"hessian"``
        FIM's edit, with the size of :func:`~unlearnkit.hessian_diagonal` as the importance. That
        takes ``probes`` vectors on each of ``batches`` random batches of ``batch_size`` answers.
    ``"ga"``
        Gradient ascent with Adam at ``learning_rate``: ``steps`` passes through the students'
        answers, in batches of ``batch_size``.
    ``"ssd"``
        :func:`~unlearnkit.ssd`, with its ``alpha`` and ``dampening``, on batches of ``batch_size``.

    Args:
        model: The trained model. It is left as it was.
        data: What the model was trained on. With a ``cache``, the students' part of it is enough.
        students: The ids of those to forget.
        method: One of the above, or :ref:`your own <add-a-method>`: a function such as
            ``mine(model, forget, retain)`` that returns a model. It gets copies, which it may edit.
        cache: For HIF and FIM, the importance of the training set, computed beforehand.
        seed: Decides the random draws of the methods that have any.
        settings: The method's keywords. Ours take their :ref:`tuned values <tuning>` by default.
    """
    request = Request(model, data, students, cache=cache, seed=seed, _checked=method not in _DELETE)
    return request.run(method, **settings)


class Request(Generic[Either]):
    """One request to forget, on which to try many methods. It takes :func:`forget`'s arguments.

    Importances are kept from one ``run`` to the next, so a grid of settings costs little more than
    one of them.

    Attributes:
        seconds: What the last ``run`` would have taken as a call of :func:`forget`.
    """

    def __init__(
        self,
        model: Either,
        data: Exam,
        students: Ids,
        *,
        cache: ImportanceCache | None = None,
        seed: int = 0,
        _checked: bool = True,
    ) -> None:
        start = perf_counter()
        SEED.check("seed", seed)
        self.students = ids = as_ids(students)
        self.model, self.data, self.cache, self.seed = model, data, cache, seed
        self._kept: dict[object, tuple[Importance, float]] = {}
        if _checked:
            self._theirs = data.answered_by(ids)
            self.forgotten = data.select(self._theirs)
            if len(self.forgotten) == 0:
                raise ValueError(
                    f"Nothing to forget: the data has no answers from the {len(ids)} students "
                    "given. Name at least one, and pass the data that the model was trained on."
                )
            if cache and isinstance(model, DiagnosisModel):
                cache.check(model, self.forgotten, ids)
            if len(self.forgotten) == (cache.answers if cache else len(data)):
                raise ValueError(
                    "Nothing would be retained. To forget everybody, delete the model."
                )
        self.seconds = self._setup = perf_counter() - start

    def run(self, method: Method, **settings: Any) -> Either:
        """Apply one method, by name or as a function, to the original model."""
        keywords = resolve(method, settings)
        model: Any = self.model
        data, students = self.data, self.students
        if callable(method):  # which may edit whatever it is given
            function = method
            model = copy_of(model) if isinstance(model, DiagnosisModel) else deepcopy(model)
            data, students = deepcopy((data, students))
        elif isinstance(model, DiagnosisModel):
            function = self._ours(method)
        elif method in _DELETE and keywords == resolve(method, {}) and not self.cache:
            function, keywords = type(model).forget, {}
        else:
            raise ValueError(
                "A sharded model forgets by retraining, and a tally by subtraction. Both are "
                "exact, so give no method or settings."
            )
        offers: Offers = {
            "model": lambda: model,
            "data": lambda: data,
            "students": lambda: students,
            "forget": lambda: data.select(self._theirs),
            "retain": lambda: data.select(~self._theirs),
            "retained": lambda: data.select(~self._theirs),
            "seed": lambda: self.seed,
            "importance_of": lambda: self._own_importance if callable(method) else self.importance,
        }
        with seeded(self.seed):
            self.seconds, start = self._setup, perf_counter()
            unlearned = call(function, offers, keywords)  # importance() may add time
            self.seconds += perf_counter() - start
        edited = isinstance(unlearned, DiagnosisModel) and unlearned.origin
        if edited and not set(self.students).isdisjoint(unlearned.students):
            vars(unlearned)["origin"] = None  # or the next request would train them in again
        return cast(Either, unlearned)

    def importance(
        self, part: str, compute: Callable[..., Importance] | None = None, *options: Any
    ) -> Importance:
        """The original's importance to the answers of ``"forget"``, ``"retain"`` or ``"all"``.

        It is :func:`importance`, or ``compute(model, answers, *options)``. It is computed once, and
        its time counts in each run that asks for it. A method gets this as ``importance_of``.
        """
        check_choice("part", part, ("forget", "retain", "all"))
        key, start = (part, compute, options), perf_counter()
        if key in self._kept:
            self.seconds += self._kept[key][1]
        elif self.cache and key == ("retain", None, ()):
            if ("forget", None, ()) not in self._kept:
                self.importance("forget")
            forget, _ = self._kept["forget", None, ()]
            return self.cache.without(forget, len(self.forgotten))
        else:
            answers = self.forgotten if part == "forget" else self.data
            answers = self.data.select(~self._theirs) if part == "retain" else answers
            found = (compute or importance)(cast(Any, self.model), answers, *options)
            self._kept[key] = found, perf_counter() - start
        return self._kept[key][0]

    def _ours(self, method: str) -> Callable[..., Any]:
        if method == "sisa":
            raise ValueError("SISA needs a model that was trained in shards: use train_sharded.")
        if self.cache and method not in ("fim", "hif"):
            raise ValueError(f"The cache serves fim and hif only. Leave it out for {method}.")
        return FUNCTIONS[method]

    def _own_importance(self, *which: Any) -> Importance:
        return deepcopy(self.importance(*which))
