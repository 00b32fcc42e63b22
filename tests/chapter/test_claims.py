import json

import pandas as pd
import pytest

from unlearnkit.chapter import claims, results


@pytest.mark.parametrize(
    ("margin", "expected"),
    [
        ([0.1, 0.11, 0.12], "held"),
        ([-0.1, -0.11, -0.12], "did not hold"),
        ([0.01, 0.1, 0.3], "within noise"),
        ([0.5], "within noise"),
    ],
)
def test_a_standing_follows_the_interval(margin, expected):
    assert claims.standing(pd.Series(margin)) == expected


def test_the_papers_own_figures_give_the_margins_their_signs():
    nothing = pd.DataFrame(
        columns=["setting", "value", "dataset", "ratio", "seed", "auc", "mia_auc"]
    )
    margins = claims.margins(results.paper().assign(seed=0, profile_left=None), nothing)
    assert margins["HIF forgets better than FIM"]["math2", 0.05, 0] == pytest.approx(0.0314)
    against = {claim for claim, margin in margins.items() if margin.mean() <= 0}
    # Both are due to one case: its HIF loses 0.07 of AUC on FrcSub at 5%.
    assert against == {"HIF loses less AUC than FIM", "HIF loses under 0.01 of AUC"}


def test_a_summary_sets_the_papers_figure_beside_ours():
    runs = pd.DataFrame({"seed": [0, 1], "mia_auc": [0.5, 0.52]})
    runs = runs.assign(dataset="math2", architecture="kscd", ratio=0.05, model="hif")
    assert results.spelled(results.summarise(runs, "mia_auc"), 4)[0] == "0.5100 ± 0.1271 [0.5665]"


def test_a_claim_with_cases_on_both_sides_gets_no_standing_from_its_mean():
    table = claims.judge(*map(results.stored, ("comparison-runs", "comparison-sensitivity")))
    both = (table["For"] > 0) & (table["Against"] > 0)
    assert both["HIF saves over 74% of the time"]
    assert (table["On average"] == "cases disagree").equals(both)


def test_each_widened_winner_is_inside_or_at_the_least_count_that_there_can_be():
    for row in results.stored("wider-chosen").fillna("").itertuples():
        assert all(json.loads(row.settings)[name] == 1 for name in row.at_limit.split())
        assert set(row.at_limit.split()) <= {"steps", "batches", "batch_size"}


def test_a_mean_is_spelled_without_what_it_lacks():
    assert results.spelled(pd.DataFrame({"mean": [-0.0001, None]}), 2).tolist() == ["0.00", "–"]
