"""The interactive figure shows the stored results, whatever the screen."""

from pathlib import Path

import pandas as pd
import pytest

from .inspection import DESKTOP, PHONE, opened

PAGE = "book/pages/dials.html"
MEASURES = ("mia_auc", "rho", "acc", "auc")
STORED = pd.read_csv(Path(__file__).parents[2] / "book/results/hif-dials.csv")


def assert_shows(page, *setting):
    row = STORED.set_index(["alpha", "strength", "beta"]).loc[[setting]].iloc[0]
    for measure in MEASURES:
        text = page.inner_text(f"[data-measure={measure}] .dials-reading").replace("−", "-")
        shown = [float(number) for number in text.split(" ± ")]
        assert shown == pytest.approx([row[measure], row[f"{measure}_half"]], abs=0.00051)
    spoken = [s.get_attribute("aria-valuetext") for s in page.get_by_role("slider").all()]
    assert tuple(map(float, spoken)) == setting


@pytest.mark.parametrize(("viewport", "scheme"), [(PHONE, "dark"), (DESKTOP, "light")])
def test_the_keyboard_moves_each_dial(browser, site, viewport, scheme):
    with opened(browser, site / PAGE, viewport=viewport, color_scheme=scheme) as (page, faults):
        assert page.get_attribute("html", "data-theme") == scheme
        assert_shows(page, 2, 0.8, 0.02)
        page.get_by_label("Threshold α").focus()
        for keys, setting in [
            (["ArrowRight"], (2.5, 0.8, 0.02)),
            (["Tab", "ArrowLeft", "ArrowLeft"], (2.5, 0.6, 0.02)),
            (["Tab", "End"], (2.5, 0.6, 0.5)),
        ]:
            for key in keys:
                page.keyboard.press(key)
            assert_shows(page, *setting)
        assert page.url.endswith(PAGE)  # the theme turns the page on an arrow key, elsewhere
        assert "Smoothing β" in page.text_content("[data-measure=acc] svg")
        assert page.locator(".dials-figure").bounding_box()["height"] < viewport["height"] - 50
        assert not faults


def test_with_no_strength_the_dot_lies_on_the_originals_line(browser, site):
    def heights(measure):
        panel = page.locator(f"[data-measure={measure}]")
        boxes = [panel.locator(part).bounding_box() for part in ("circle", ".original", ".retrain")]
        return [box["y"] + box["height"] / 2 for box in boxes]

    with opened(browser, site / PAGE) as (page, _):
        dot, original, retrained = heights("mia_auc")
        assert original < retrained  # the higher score is drawn higher
        assert abs(dot - retrained) < abs(dot - original)
        page.get_by_label("Strength λ").press("Home")
        for measure in MEASURES:
            dot, original, _ = heights(measure)
            assert dot == pytest.approx(original, abs=0.5)


def test_without_scripts_the_page_points_to_its_table(browser, site):
    with opened(browser, site / PAGE, java_script_enabled=False) as (page, _):
        assert "needs JavaScript" in page.inner_text(".dials-figure")
        assert page.locator(".dials-data pre").is_visible()


def test_after_back_the_controls_and_the_picture_agree(browser, site):
    with opened(browser, site / PAGE) as (page, _):
        page.get_by_label("Strength λ").press("Home")
        page.goto((site / "book" / "index.html").as_uri())
        page.go_back(wait_until="networkidle")
        shown = page.inner_text(".dials-figure")
        page.get_by_label("Strength λ").dispatch_event("input")
        assert page.inner_text(".dials-figure") == shown
