"""What the figures of image classifiers say."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import torch
from matplotlib.colors import to_hex

from unlearnkit import plots

AWKWARD = r"$\nonsense{$ <b>"


def test_answers_are_shares_of_the_most_named_classes():
    names = [f"c{number}" for number in range(100)]
    (ax,) = plots.answers({"original": torch.tensor([99, 99, 99, 40])}, names).axes
    labels = [each.get_text() for each in ax.get_xticklabels()]
    shown = dict(zip(labels, ax.images[0].get_array()[0], strict=True))
    assert (len(shown), shown["c99"], shown["c40"]) == (12, 75, 25)


def test_a_diverged_method_does_not_pass_for_a_perfect_one():
    table = pd.DataFrame({"ua": [0, np.nan], "ta": [90, np.nan]}, index=["retrain", "ga"])
    ua, ta = plots.tradeoff(table).axes
    assert [each.get_text() for each in ua.texts] == ["0.0", "diverged"]
    assert ta.patches[0].get_width() == 90


def test_each_attention_map_lies_on_its_image():
    images, maps = torch.rand(2, 3, 8, 8), torch.rand(2, 2, 2)
    picture, heat = plots.attention(images, ["a", "b"], {"after": maps}).axes[3].images
    np.testing.assert_allclose(picture.get_array(), images[1].permute(1, 2, 0))
    np.testing.assert_allclose(heat.get_array(), maps[1])


def test_only_a_clean_success_is_a_filled_point():
    table = pd.DataFrame(
        [(9, 1, 5, "suppressed, damaged"), (2, None, 1, "suppressed"), (3, 1, np.nan, "diverged")],
        ["bs", "clue-dependable", "ga"],
        ["wall_s", "spread", "gap", "outcome"],
    )
    (ax,) = plots.gap_against_latency(table).axes
    assert [(t.get_text(), t.xy) for t in ax.texts] == [
        ("CLUE, our recipe", (2, 1)),
        ("BS", (9, 5)),
    ]
    faces = [to_hex(each.lines[0].get_markerfacecolor()) for each in ax.containers]
    assert faces == ["#d55e00", "#ffffff"]
    legend = ax.get_legend_handles_labels()[1]
    assert legend == ["Suppressed, with no damage", "Not suppressed, or damaged"]


def test_class_names_are_not_read_as_mathematics():
    image = torch.rand(1, 1, 4, 4)
    for figure in (
        plots.answers({"original": torch.tensor([0])}, [AWKWARD]),
        plots.attention(image, [AWKWARD], {"after": image[0]}),
    ):
        drawing = io.StringIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            figure.savefig(drawing, format="svg")
        assert r">$\nonsense{$ &lt;b&gt;</text>" in drawing.getvalue()
