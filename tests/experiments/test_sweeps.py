"""Sweeps: their rows, their cache, and where they run. The cluster is on loopback."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from unlearnkit import cd
from unlearnkit.cd import experiment
from unlearnkit.cd.models.training import settings_from
from unlearnkit.experiments import jobs

EXAM = cd.simulate(students=120, items=10, skills=3)
QUICK = cd.Settings(epochs=2, dropout=0.25)
TRIALS = ["hif", ("hessian", {"probes": 2})]


def sweep(runner, data=EXAM, trials=TRIALS, **options):
    options = {"ratios": [0.2], "seeds": range(3), "settings": QUICK} | options
    return cd.sweep(data, trials, runner=runner, **options)


@pytest.fixture(scope="module")
def serial():
    return sweep(cd.Runner(cache=False)).drop(columns="rtrr")


@pytest.fixture
def prepared(monkeypatch):
    """The seeds that were really run. A seed in ``stop`` is interrupted."""

    class Seeds(list):
        stop = ()

        def __reduce_ex__(self, protocol):  # or each run would change the cells' keys
            return list, ()

    def prepare(data, ratio, seed, **options):
        if seed in seeds.stop:
            raise KeyboardInterrupt
        seeds.append(seed)
        return real(data, ratio, seed, **options)

    seeds, real = Seeds(), cd.prepare
    monkeypatch.setattr(experiment, "prepare", prepare)
    return seeds


def test_a_cell_is_a_study(serial):
    study = cd.study(EXAM, 0.2, 1, settings=QUICK, methods="hif").drop(columns="rtrr")
    rows = serial[serial["seed"] == 1].set_index("model")
    pd.testing.assert_frame_equal(rows.loc[study.index, study.columns], study, atol=2e-3)
    assert rows.mia_distance["hif"] == abs(rows.mia_auc["hif"] - rows.mia_auc["retrain"])
    assert rows.auc_lost["hif"] == rows.auc["original"] - rows.auc["hif"]


def test_two_processes_give_the_serial_rows(serial):
    found = sweep(cd.Runner(2, cache=False)).drop(columns="rtrr")
    pd.testing.assert_frame_equal(found, serial, check_exact=True)


def test_a_dask_cluster_of_two_gives_the_serial_rows(serial, tmp_path):
    from distributed import Client, LocalCluster, get_task_stream

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with get_task_stream(client) as stream:
            found = sweep(cd.Runner(cache=tmp_path, cluster=client))
        by_address = sweep(cd.Runner(cache=False, cluster=cluster.scheduler_address))
    assert len(stream.data) >= 3
    assert len(list(tmp_path.glob("*.json"))) == 3
    for rows in (found, by_address):
        pd.testing.assert_frame_equal(rows.drop(columns="rtrr"), serial, check_exact=True)


def test_an_interrupted_sweep_keeps_its_finished_cells(tmp_path, prepared, serial):
    prepared.stop = [2]
    with pytest.raises(KeyboardInterrupt):
        sweep(cd.Runner(cache=tmp_path))
    prepared.stop = []
    found = sweep(cd.Runner(cache=tmp_path))
    assert prepared == [0, 1, 2]
    pd.testing.assert_frame_equal(found.drop(columns="rtrr"), serial, check_exact=True)


def test_any_change_runs_the_cell_again(tmp_path, prepared, monkeypatch):
    def reruns(**changes):
        prepared.clear()
        sweep(cd.Runner(cache=tmp_path), seeds=[0], **changes)
        return bool(prepared)

    assert reruns()
    assert not reruns(data=cd.simulate(students=120, items=10, skills=3))
    assert reruns(data=replace(EXAM, score=np.r_[1 - EXAM.score[0], EXAM.score[1:]]))
    assert reruns(data=replace(EXAM, q_matrix=EXAM.q_matrix[::-1]))
    assert reruns(data=replace(EXAM, threshold=0.6))
    assert reruns(settings=replace(QUICK, learning_rate=0.01))
    assert reruns(settings=replace(QUICK, hidden=(64, 32)))
    assert reruns(trials=[("hif", {"beta": 0.1})])
    assert reruns(ratios=[0.25])
    monkeypatch.setattr(jobs, "CODE", "edited")
    assert reruns()


@pytest.mark.parametrize(
    "damage", [lambda t: t[:50], lambda t: "[]", lambda t: t.replace('"auc": 0.', '"auc": 1.')]
)
def test_a_damaged_cell_is_run_again(tmp_path, prepared, damage):
    sweep(cd.Runner(cache=tmp_path), seeds=[0])
    (file,) = tmp_path.glob("*.json")
    file.write_text(damage(file.read_text()))
    assert sweep(cd.Runner(cache=tmp_path), seeds=[0])["auc"].max() < 1
    assert prepared == [0, 0]


def test_bad_input_stops_before_any_training(prepared, tmp_path):
    for options, message in [
        ({"trials": [("hif", {"betta": 0.1})]}, "Did you mean 'beta'"),
        ({"ratios": [0.2, 0.001]}, "larger ratio"),
        ({"seeds": []}, "Nothing to run"),
        ({"data": [EXAM, EXAM]}, "one name"),
        ({"architecture": "kscd"}, "has no dropout"),
    ]:
        with pytest.raises(ValueError, match=message):
            sweep(cd.Runner(cache=False), **options)
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="cannot be written"):
        cd.Runner(cache=tmp_path / "file")
    assert not prepared


def test_the_grids_have_the_papers_sizes():
    assert [len(cd.grid(method)) for method in ("fim", "hif")] == [4 * 4, 4 * 4 * 5]
    assert {(s["learning_rate"], s["steps"]) for _, s in cd.grid("ga")} == {
        (rate, steps) for rate in (1e-5, 5e-5, 1e-4) for steps in (1, 3, 5)
    }


def test_the_best_setting_is_best_on_average():
    runs = pd.DataFrame(
        {"settings": list("aabb"), "seed": [0, 1, 0, 1], "mia_distance": [0, 0.5, 0.2, 0.2]}
    ).assign(dataset="x", architecture="y", ratio=0.1, model="hif", auc_lost=0.01, acc_lost=0.02)
    (best,) = cd.best_settings(runs).to_dict("records")
    assert (best["settings"], best["cost"]) == ("b", pytest.approx(0.23))


def test_the_search_picks_the_least_loss_and_never_reads_test_answers():
    best, table = cd.search(EXAM, trials=3)
    assert best == settings_from(table["settings"][table["loss"].idxmin()])
    assert cd.Settings(dimension=32, hidden=(64, 32), dropout=0.0) in map(
        settings_from, table["settings"]
    )
    split = cd.split(EXAM)
    fit, check = (EXAM.select(split.part == part) for part in ("train", "valid"))
    loss = cd.learning_curve(fit, check, settings=best)["held_out"].min()
    assert table["loss"][0] == pytest.approx(loss, rel=1e-4)
    spoiled = replace(EXAM, score=np.where(split.part == "test", 1 - EXAM.score, EXAM.score))
    pd.testing.assert_frame_equal(cd.search(spoiled, trials=3)[1], table)


def test_the_reproduction_tunes_on_some_seeds_and_reports_others(monkeypatch, prepared):
    for method in ("hessian", "ga", "ssd"):
        monkeypatch.setitem(cd.GRIDS, method, {n: v[:1] for n, v in cd.GRIDS[method].items()})
    for method in ("fim", "hif"):
        monkeypatch.setitem(cd.GRIDS, method, {n: v[:2] for n, v in cd.GRIDS[method].items()})
    options = {"ratios": [0.2], "architectures": ["privacycd", "kscd"], "search_trials": 1}
    tables = cd.reproduce(EXAM, seeds=[0, 1], tuning_seeds=[9], **options)
    assert prepared == [9, 9, 0, 1, 0, 1, 0]  # the last is for the profiles
    runs = tables["runs"].set_index(["architecture", "model"]).sort_index()
    for pick in tables["chosen"].itertuples():
        assert runs.loc[pick.architecture, pick.model]["settings"].tolist() == [pick.settings] * 2
    chosen, hindsight = (runs.loc["privacycd", m] for m in ("hif", "hif-hindsight"))
    assert (experiment.cost(hindsight).to_numpy() <= experiment.cost(chosen).to_numpy()).all()
    slices = tables["sensitivity"].set_index(["setting", "value"]).sort_index()
    for setting in json.loads(chosen["settings"].iloc[0]).items():
        assert slices.loc[setting]["mia_auc"].tolist() == chosen["mia_auc"].tolist()
    assert (len(slices), len(tables["profiles"])) == (2 * (2 + 2 + 3), 3 * 3 * 3)
    assert runs.loc["privacycd", "erase"]["rank_correlation"].tolist() == [0, 0]
    with pytest.raises(ValueError, match="Two exams have one name"):
        cd.reproduce([EXAM, replace(EXAM, threshold=0.6)])
    with pytest.raises(ValueError, match="both tune and report"):
        cd.reproduce(EXAM, seeds=[0], tuning_seeds=[0])
