"""All of PrivacyCD's experiments: search, tune, and then measure on other seeds."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from unlearnkit._core.checks import by_name
from unlearnkit.cd.exam import Exam
from unlearnkit.cd.experiment import CASE, PAIR, Experiment, best_settings, case_of, cost, grid
from unlearnkit.cd.models.training import ARCHITECTURES, DEFAULTS, Architecture
from unlearnkit.cd.searching import search
from unlearnkit.experiments.calling import name_of
from unlearnkit.experiments.jobs import Rows, Runner
from unlearnkit.experiments.sweeps import as_json, cells_of, run_cell
from unlearnkit.experiments.trials import ENDS, Trial, Trials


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
    if "privacycd" not in architectures:
        raise ValueError('The comparison is with PrivacyCD. Add "privacycd" to architectures.')
    if shared := set(seeds).intersection(tuning_seeds):
        raise ValueError(f"Seed {min(shared)} would both tune and report. Keep the two apart.")
    if not all(map(len, (exams, ratios, seeds, tuning_seeds))):
        raise ValueError("Nothing to run. Give an exam, a ratio, a seed and a tuning seed.")
    for exam, architecture, ratio in product(exams.values(), architectures, ratios):
        case_of(exam, architecture, ratio, [*seeds, *tuning_seeds], DEFAULTS)  # which checks them

    runner = runner or Runner()
    searches, cases = {}, {}
    for (dataset, exam), (kind, architecture) in product(exams.items(), built.items()):
        settings, searches[dataset, kind] = search(
            exam, architecture, tuning_seeds[0], trials=search_trials, runner=runner
        )
        for ratio in ratios:
            cases[dataset, kind, ratio] = case_of(exam, architecture, ratio, (), settings)

    tuning = []
    for key, case in cases.items():
        tuning += cells_of(case, everything if key[1] == "privacycd" else grid(*PAIR), tuning_seeds)
    chosen = best_settings(runner.run(run_cell, tuning, "tuning"))
    trial_of = {(name_of(method), as_json(given)): (method, given) for method, given in everything}
    picks: dict[Any, dict[str, Trial]] = defaultdict(dict)
    labels = [*CASE, "model", "settings"]
    for dataset, kind, ratio, model, text in chosen[labels].to_numpy():
        picks[dataset, kind, ratio][model] = trial_of[model, text]

    final, studies = [], []
    for key, case in cases.items():
        if key[1] == "privacycd":
            baselines = [pick for name, pick in picks[key].items() if name not in PAIR]
            final += cells_of(case, baselines + grid(*PAIR), seeds)
            studies += cells_of(case, [picks[key]["hif"]], seeds[:1])
        else:
            final += cells_of(case, list(picks[key].values()), seeds[:5])
    runs = runner.run(run_cell, final, "measuring")
    whole_grid = runs[(runs["architecture"] == "privacycd") & runs["model"].isin(PAIR)]
    is_chosen = runs.set_index(labels).index.isin(chosen.set_index(labels).index)
    reported = runs["model"].isin(ENDS) | is_chosen
    return {
        "search": pd.concat(searches, names=[*CASE[:2], None]).reset_index(CASE[:2]),
        "chosen": chosen[[*labels, "cost"]],
        "runs": pd.concat([runs[reported], _hindsight(whole_grid)], ignore_index=True),
        "sensitivity": _slices(whole_grid, picks),
        "profiles": runner.run(_profiles, studies, "profiles"),
    }


def _hindsight(runs: pd.DataFrame) -> pd.DataFrame:
    each_run = runs.assign(cost=cost(runs)).groupby([*CASE, "seed", "model"], sort=False)
    winners = runs.loc[each_run["cost"].idxmin()]
    return winners.assign(model=winners["model"] + "-hindsight")


def _slices(runs: pd.DataFrame, picks: Mapping[Any, Any]) -> pd.DataFrame:
    rows = []
    for run in runs.to_dict("records"):
        tried = json.loads(run["settings"])
        _, pick = picks[run["dataset"], "privacycd", run["ratio"]]["hif"]
        for name in pick:
            if tried | {name: pick[name]} == pick:
                rows.append(run | {"setting": name, "value": tried[name]})
    order = ["dataset", "ratio", "setting", "value", "seed"]
    columns = [*order, "auc", "acc", "mia_auc", "mia_acc", "mia_distance"]
    return pd.DataFrame(rows)[columns].sort_values(order, ignore_index=True)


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
