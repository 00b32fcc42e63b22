"""What the audits' figures say."""

import pandas as pd
import pytest

from unlearnkit import plots
from unlearnkit.cd.rehearsal import ATTACKS, HARMS


def test_each_check_stands_against_its_band_and_a_flag_is_a_cross():
    row = {"value": 0.52, "low": 0.4, "high": 0.6, "retrained": 0.5, "limit": 0.1, "flagged": False}
    table = pd.DataFrame(row, list(ATTACKS | HARMS))
    table.loc["refitted", ["value", "flagged"]] = [0.9, True]
    paper, refitted, *_ = plots.audits({"hif": table}).axes
    assert refitted.get_title(loc="left") == ATTACKS["refitted"]
    (band,) = refitted.patches
    assert (band.get_x(), band.get_width()) == pytest.approx((0.4, 0.2))
    dots = [(ax.lines[1].get_xdata()[0], ax.lines[1].get_marker()) for ax in (paper, refitted)]
    assert dots == [(0.52, "o"), (0.9, "X")]


def test_an_audit_that_could_not_run_is_not_drawn():
    with pytest.raises(ValueError, match="nothing to draw"):
        plots.audits({"erase": pd.DataFrame()})


def test_recovery_has_a_bar_for_each_model_and_a_line_for_retraining():
    table = pd.DataFrame({"Probe": [85, 60], "Threshold": [90, 20]}, ["original", "retrain"])
    axes = plots.recovery(table).axes
    assert [[bar.get_width() for bar in ax.patches] for ax in axes] == [[85, 60], [90, 20]]
    assert [ax.lines[0].get_xdata()[0] for ax in axes] == [60, 20]
