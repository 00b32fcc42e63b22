"""All of PrivacyCD's experiments: search, tune, and then measure on other seeds."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from unlearnkit._core.checks import by_name
from unlearnkit.cd import mia
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.experiment import CASE, PAIR, Experiment, best_settings, case_of, cost, grid
from unlearnkit.cd.models.training import ARCHITECTURES, DEFAULTS, Architecture
from unlearnkit.cd.searching import search
from unlearnkit.experiments.calling import name_of
from unlearnkit.experiments.jobs import Rows, Runner
from unlearnkit.experiments.sweeps import as_json, cells_of, run_cell
from unlearnkit.experiments.trials import Trial, Trials


def reproduce(
    data: Exam | Iterable[Exam],
    *,
    ratios: Sequence[float] = (0.1, 0.05, 0.01),
    architectures: Sequence[Architecture] = tuple(ARCHITECTURES),
    seeds: Sequence[int] = range(10),
    tuning_seeds: Sequence[int] = range(100, 105),
    search_trials: int = 8,
    extra: Trials = ("erase",),
    runner: Runner | None = None,
) -> dict[str, pd.DataFrame]:
    """Make the data behind each table and figure of the PrivacyCD paper.

    Each architecture's settings are searched for on each exam, with the first tuning seed. Each
    method's are then chosen from its grid on the tuning seeds, for each ratio. Only then do
    ``seeds`` run. PrivacyCD's architecture gets each method and each seed. The others, which are
    slower, get FIM and HIF on the first five seeds.

    ``extra`` joins the paper's methods, as :func:`sweep`'s ``trials``, and is tuned as they are.
    Erase keeps its defaults, since the paper's attack cannot see what its noise is for.

    Returns:
        ``search``, the trials of :func:`search`. ``chosen``, from :func:`best_settings`. ``runs``,
        as from :func:`sweep`, with the chosen settings. Its models ``fim-hindsight`` and
        ``hif-hindsight`` are the best of the grid on that very run. ``sensitivity``: HIF as one
        ``setting`` moves to a ``value`` and the others stay as chosen. ``profiles``: the diagnoses
        of the weakest, middle and strongest forgotten student, for the first seed.
    """
    exams = by_name("exams", [data] if isinstance(data, Exam) else data, lambda exam: exam.name)
    built = by_name("architectures", architectures, name_of)
    everything = Experiment.checked([*grid(), *Experiment.checked(extra)])
    _check(exams.values(), ratios, architectures, seeds, tuning_seeds)
    runner = runner or Runner()
    settings, searches = {}, {}
    for key in product(exams, built):
        settings[key], searches[key] = search(
            exams[key[0]], built[key[1]], tuning_seeds[0], trials=search_trials, runner=runner
        )
    cases = list(product(exams, built, ratios))

    def cells(case: tuple[str, str, float], on: Sequence[int], trials: Any) -> list[Any]:
        exam, architecture, ratio = case
        how = case_of(exams[exam], built[architecture], ratio, on, settings[exam, architecture])
        return cells_of(how, Experiment.checked(trials), on)

    main = [case for case in cases if case[1] == "privacycd"]
    tuning = []
    for case in cases:
        tuning += cells(case, tuning_seeds, everything if case in main else grid(*PAIR))
    chosen = best_settings(runner.run(run_cell, tuning, "tuning"))
    trial_of = {(name_of(method), as_json(given)): (method, given) for method, given in everything}
    picks: dict[Any, dict[str, Trial]] = {}
    for row in chosen.to_dict("records"):
        of_case = picks.setdefault(tuple(row[name] for name in CASE), {})
        of_case[row["model"]] = trial_of[row["model"], row["settings"]]

    final, studies = [], []
    for case in cases:
        if case in main:
            baselines = [pick for name, pick in picks[case].items() if name not in PAIR]
            final += cells(case, seeds, baselines + grid(*PAIR))
            studies += cells(case, seeds[:1], [picks[case]["hif"]])
        else:
            final += cells(case, seeds[:5], picks[case].values())
    runs = runner.run(run_cell, final, "measuring")
    whole_grid = runs[(runs["architecture"] == "privacycd") & runs["model"].isin(PAIR)]
    reported = runs["model"].isin(["original", "retrain"]) | _among(runs, chosen)
    return {
        "search": pd.concat(searches, names=[*CASE[:2], None]).reset_index(CASE[:2]),
        "chosen": chosen[[*CASE, "model", "settings", "cost"]],
        "runs": pd.concat([runs[reported], _hindsight(whole_grid)], ignore_index=True),
        "sensitivity": _slices(whole_grid, picks),
        "profiles": runner.run(_profiles, studies, "profiles"),
    }


def _check(
    exams: Iterable[Exam],
    ratios: Sequence[float],
    architectures: Sequence[Architecture],
    seeds: Sequence[int],
    tuning_seeds: Sequence[int],
) -> None:
    for architecture in architectures:
        DEFAULTS.shape(architecture)
    if "privacycd" not in architectures:
        raise ValueError('The comparison is with PrivacyCD. Add "privacycd" to architectures.')
    if shared := sorted(set(seeds) & set(tuning_seeds)):
        raise ValueError(f"Seed {shared[0]} would both tune and report. Keep the two apart.")
    exams = list(exams)
    if not all(map(len, (exams, ratios, seeds, tuning_seeds))):
        raise ValueError("Nothing to run. Give an exam, a ratio, a seed and a tuning seed.")
    for case in product(exams, ratios, [*seeds, *tuning_seeds]):
        mia.split(*case)


def _among(runs: pd.DataFrame, chosen: pd.DataFrame) -> Any:
    names = [*CASE, "model", "settings"]
    return runs.set_index(names).index.isin(chosen.set_index(names).index)


def _hindsight(runs: pd.DataFrame) -> pd.DataFrame:
    each_run = runs.assign(cost=cost(runs)).groupby([*CASE, "seed", "model"], sort=False)
    winners = runs.loc[each_run["cost"].idxmin()]
    return winners.assign(model=winners["model"] + "-hindsight")


def _slices(runs: pd.DataFrame, picks: Mapping[Any, Any]) -> pd.DataFrame:
    measures = ["dataset", "ratio", "seed", "auc", "acc", "mia_auc", "mia_acc", "mia_distance"]
    rows = []
    for run in runs.to_dict("records"):
        tried, (_, pick) = json.loads(run["settings"]), picks[tuple(run[c] for c in CASE)]["hif"]
        for name in pick:
            if tried | {name: pick[name]} == pick:
                rows.append({"setting": name, "value": tried[name]} | {m: run[m] for m in measures})
    order = ["dataset", "ratio", "setting", "value", "seed"]
    return pd.DataFrame(rows)[order + measures[3:]].sort_values(order, ignore_index=True)


def _profiles(names: Mapping[str, Any], prepare: Any, trials: list[Any], seed: int) -> Rows:
    experiment = prepare(seed=seed)
    scores = experiment.split.data.mean_scores()[list(experiment.split.students["forget"])]
    three = scores.sort_values(kind="stable").index[[0, len(scores) // 2, -1]]
    unlearned = experiment.request(seed).run("hif", **trials[0][1])
    models = {"original": experiment.original, "hif": unlearned, "retrain": experiment.retrained}
    rows = []
    for name, model in models.items():
        table = model.diagnose(three).to_numpy()
        for student, masteries in zip(("weakest", "middle", "strongest"), table, strict=True):
            who = {"dataset": names["dataset"], "ratio": names["ratio"], "model": name}
            for skill, mastery in enumerate(masteries, 1):
                rows.append(who | {"student": student, "skill": skill, "mastery": mastery})
    return rows
