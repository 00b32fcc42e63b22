"""What shards save and cost with XGBoost, and what an audit costs beside its trainings.

Run it on an idle machine.
"""

from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.instances.deliveries import request
from benchmarks.instances.learners import LEARNERS, answers, xgboost
from benchmarks.records import median_seconds, save, save_provenance
from unlearnkit import instances


def shards() -> pd.DataFrame:
    """A fifth of the students are the test set. Five of the others leave, one at a time."""
    x, y, people = answers()
    is_test = people % 5 == 0
    test, data, ids = (x[is_test], y[is_test]), (x[~is_test], y[~is_test]), people[~is_test]
    leavers = np.random.default_rng(0).choice(ids.unique(), 5, replace=False)
    whole, fits = median_seconds(xgboost, *data, 0, runs=3), []

    def fit(x: Any, y: Any, seed: int) -> Any:
        start = perf_counter()
        model = xgboost(x, y, seed)
        fits.append(perf_counter() - start)
        return model

    rows = {f"One model of {len(ids):,} rows": (xgboost(*data, 0), whole, whole)}
    for count in (4, 8, 16):
        model = instances.Sharded(fit, count).fit(*data, ids)
        fits.clear()
        times = [median_seconds(model.forget, each, *data, ids, runs=1) for each in leavers]
        rows[f"{count} shards"] = model, np.median(times), np.median(fits)
    return pd.DataFrame(
        {
            "Model": name,
            "A request, s": f"{seconds:.2f}",
            "Of that, training": f"{training:.2f}",
            "Times faster": f"{whole / seconds:.1f}",
            "Test accuracy, %": f"{100 * np.mean(model.predict(test[0]) == test[1]):.1f}",
            "Test AUC": f"{roc_auc_score(test[1], model.predict_proba(test[0])[:, 1]):.3f}",
        }
        for name, (model, seconds, training) in rows.items()
    )


def audit_cost(learner: str) -> dict[str, Any]:
    forget, retain, unseen = request("Digits", "Random rows", 0)
    delivered, times = {"delivered": LEARNERS[learner](*retain, 0)}, []

    def fit(x: Any, y: Any, seed: int) -> Any:
        start = perf_counter()
        model = LEARNERS[learner](x, y, seed)
        times.append(perf_counter() - start)
        return model

    start = perf_counter()
    instances.audit(delivered, forget, retain, unseen, train=fit)
    rest = perf_counter() - start - sum(times)
    row = {"Learner": learner, "Trainings": len(times), "Their time, s": sum(times)}
    return row | {"All else, s": rest, "That is, %": round(100 * rest / sum(times))}


if __name__ == "__main__":
    torch.set_num_threads(1)
    audit_cost("Logistic regression")  # so that no import is timed
    save("deliveries-cost", pd.DataFrame(map(audit_cost, LEARNERS)), digits=2)
    save("sharded", shards())
    save_provenance("sharded", "ASSISTments 2009, digits", [0])
