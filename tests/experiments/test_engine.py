"""A new domain gets tables, sweeps, tuning and audits from three methods of its own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from unlearnkit import experiments
from unlearnkit.experiments.attacks import competition_score
from unlearnkit.experiments.verdicts import beside


@dataclass
class Means(experiments.AuditedExperiment):
    """The model is the mean of 100 numbers, and the first of them is to be forgotten."""

    seed: int
    outlier: float = 500
    METHODS = ("subtract",)
    COLUMNS = ("mean", "gap", "seconds")
    ATTACKS = ("mean",)
    UTILITY = {"worth": 0.1}  # noqa: RUF012

    def __post_init__(self):
        self.values = np.r_[self.outlier, np.random.default_rng(self.seed).normal(size=99)]
        self.original, self.retrained = self.values.mean(), self.values[1:].mean()

    @classmethod
    def check(cls, method, settings):
        return dict(settings)

    def apply(self, method, share=1.0, worth=1.0):
        if share > 100:
            raise FloatingPointError
        share = 0 if method == "original" else share
        return (100 * self.original - share * self.outlier) / (100 - share), 1.0

    def evaluate(self, model):
        return {"mean": model, "gap": abs(model - self.retrained)}

    def attack(self, method, **settings):
        return {"mean": self.apply(method, **settings)[0], "worth": settings.get("worth", 1.0)}

    def references(self):
        return [{"mean": Means(seed).retrained, "worth": 1.0} for seed in range(100, 120)]


def test_a_new_domain_is_compared_swept_and_tuned():
    table = Means(0).compare()
    assert list(table.index) == ["original", "retrain", "subtract"]
    assert table["gap"].tolist() == pytest.approx([5, 0, 0], abs=0.01)
    runs = experiments.sweep(Means, experiments.grid("subtract", share=[0.5, 1, 2, 200]))
    assert experiments.best_settings(runs)["settings"].tolist() == ['{"share": 1}']
    assert (runs["outcome"] == "diverged").sum() == 3
    assert list(experiments.summary(runs).columns) == ["mean", "gap", "seconds"]


@pytest.mark.parametrize(
    ("outlier", "settings", "expected"),
    [
        (500, {"share": 1}, "pass"),
        (500, {"share": 0.5}, "leak"),
        (500, {"share": 1.5}, "leak"),  # too far is told from retraining as well
        (500, {"worth": 0.5}, "unclear"),
        (500, {"share": 200}, "unclear"),
        (1, {"share": 0}, "unclear"),  # the attack could not have seen it
    ],
)
def test_the_verdict(outlier, settings, expected):
    assert Means(0, outlier).audit([("subtract", settings)])["verdict"].tolist() == [expected]


@pytest.mark.parametrize(("references", "checks"), [(3, 1), (8, 5), (30, 5)])
def test_retraining_is_accused_in_one_audit_of_twenty(references, checks):
    draws = np.random.default_rng(0).normal(size=(3000 // checks, checks, 1 + references))
    rows = [[beside(each[0], each[1:], checks) for each in audit] for audit in draws]
    accused = [any(abs(r["value"] - r["retrained"]) > r["limit"] for r in audit) for audit in rows]
    assert 0.03 < np.mean(accused) < 0.07


def test_the_competitions_score_is_that_of_a_loop():
    def points(ours, theirs):
        high, low = (ours, theirs) if np.median(ours) >= np.median(theirs) else (theirs, ours)
        best = 0
        for threshold in np.r_[ours, theirs]:
            missed, false = np.mean(high < threshold), np.mean(low >= threshold)
            if missed == false == 0:
                return 0
            if missed and false:
                best = max(best, (1 - 1e-5 - false) / missed, (1 - 1e-5 - missed) / false)
        return 0.5 ** (np.log(max(best, 1)) // 0.5)

    rng = np.random.default_rng(0)
    ours, theirs = rng.normal(size=(2, 16, 60))
    ours += np.linspace(-6, 6, 60)
    expected = np.mean(list(map(points, ours.T, theirs.T)))
    assert competition_score(ours, theirs) == pytest.approx(expected)


def test_a_table_for_a_paper():
    name = r"[a]_b & 5% #$ {x} ~^ \input <|>"
    runs = pd.DataFrame({"model": name, "settings": "{}", "seed": [0, 1, 2], "a_b": [-1, -2, -3]})
    text = experiments.latex(runs, digits=2)
    assert text.splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"model & a\_b \\",
        r"\midrule",
        r"{[}a]\_b \& 5\% \#\$ \{x\} \textasciitilde{}\textasciicircum{} \textbackslash{}input "
        r"\textless{}\textbar{}\textgreater{} & $-$2.00 $\pm$ 2.48 \\",  # t = 4.303, over √3
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert r"original & 5.00" in experiments.latex(Means(0).compare(), "gap", digits=2)


def test_a_paper_shows_settings_in_words():
    settings = ["{}", '{"k": 1, "rate": 0.5}', '{"k": 2, "rate": 0.5}']
    runs = pd.DataFrame({"model": ["original", "a", "a"], "settings": settings, "seed": 0, "x": 1})
    assert experiments.latex(runs, digits=0).splitlines()[4:7] == [
        r"original &  & 1 \\",
        r"a & k = 1, rate = 0.5 & 1 \\",
        r"a & k = 2, rate = 0.5 & 1 \\",
    ]
