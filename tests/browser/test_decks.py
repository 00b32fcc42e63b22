"""Each chapter's deck, and slides made to show that each limit can fail."""

from contextlib import contextmanager
from io import BytesIO

import pytest
from bs4 import BeautifulSoup
from labels import CHAPTERS
from playwright.sync_api import expect
from pypdf import PdfReader

from .inspection import MATHS, PHONE, UNDESCRIBED, is_dead, opened

PROJECTOR = {"width": 1280, "height": 720}
# A phone's browser widens its window to hold a wide page, which a narrow desktop window does not.
TOUCH = {"has_touch": True, "is_mobile": True}
each_chapter = pytest.mark.parametrize("name", CHAPTERS)

# What is wrong with the slide in sight. Tables, code and maths are not words to be read out.
FAULTS = r"""() => {
  const slide = document.querySelector(".current"), content = slide.querySelector(".content");
  const copy = slide.cloneNode(true);
  for (const each of copy.querySelectorAll("table, pre, .math, footer")) each.remove();
  const outside = (each) => {
    const { left, right, top, bottom } = each.getBoundingClientRect();
    return left < -1 || top < -1 || right > innerWidth + 1 || bottom > innerHeight + 1;
  };
  const parts = slide.querySelectorAll("h1, h2, p, li, img, table, pre, mjx-math, footer");
  const spills = (e) => e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > e.clientWidth + 1;
  return Object.entries({
    "overflow": [...parts].some(outside) || spills(content ?? slide),
    "too many words": copy.textContent.match(/\S*\w\S*/g).length > 100,
    "small type": content && parseFloat(getComputedStyle(content).fontSize) < 18,
  }).filter(([, found]) => found).map(([kind]) => kind);
}"""


@contextmanager
def deck(browser, path, **options):
    with opened(browser, path, **{"viewport": PROJECTOR} | options) as (page, faults):
        page.locator("nav").wait_for()
        yield page, faults


def each_slide(page):
    """Turn to each slide in turn, and give its headline."""
    for _ in range(page.locator(".slide").count()):
        yield page.locator(".slide:visible :is(h1, h2)").inner_text()
        page.keyboard.press("ArrowRight")


def faults_of(browser, path):
    with deck(browser, path) as (page, faults):
        for headline in each_slide(page):
            for kind in page.evaluate(FAULTS):
                faults[kind].append(headline)
        faults["unrendered maths"] = page.evaluate(MATHS)
        faults["no alt text"] = page.evaluate(UNDESCRIBED)
        page.set_viewport_size(PHONE)
        page.locator("body.upright").wait_for()
        page.keyboard.press("Home")
        for headline in each_slide(page):
            if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
                faults["wider than a phone"].append(headline)
    return {kind: found for kind, found in faults.items() if found}


def read(path):
    return BeautifulSoup(path.read_bytes(), "html.parser")


@each_chapter
def test_the_deck_has_no_fault(browser, site, name):
    assert faults_of(browser, site / "slides" / f"{name}.html") == {}


@each_chapter
def test_the_deck_and_the_book_link_each_other(site, name):
    slides, chapter = (read(site / folder / f"{name}.html") for folder in ("slides", "notebooks"))
    assert len(slides.select(".slide:not(.title)")) >= 6
    assert chapter.select(f'article a[href="../slides/{name}.html"]')
    assert read(site / "book/teach/slides.html").select(f'a[href="../../slides/{name}.html"]')
    for link in slides.select("a"):
        assert not is_dead(f"{site.as_uri()}/{link['href'].removeprefix('../')}", site)


@each_chapter
def test_no_marker_is_in_the_page_and_no_solution_in_the_deck(site, name):
    slides, chapter = (read(site / folder / f"{name}.html") for folder in ("slides", "notebooks"))
    assert not chapter.select(".slide-marker")
    for path in (f"notebooks/{name}.html", f"_sources/notebooks/{name}.ipynb"):
        assert "% slide" not in (site / path).read_text("utf-8")
    solutions = [each.extract() for each in chapter.select(".solution")]
    secrets = [part.get_text() for each in solutions for part in each.select("p, pre")]
    shown, rest = slides.get_text(), chapter.get_text()
    assert [text for text in secrets if text in shown and text not in rest] == []


@pytest.mark.parametrize(
    ("kind", "block"),
    [
        ("overflow", '<p style="height: 900px">High</p>'),
        ("overflow", f"<pre>{'x' * 300}</pre>"),
        ("too many words", f"<p>{'word ' * 101}</p>"),
        ("small type", "<pre>" + "x\n" * 30 + "</pre>"),
        ("unrendered maths", r'<span class="math">\(\alhpa\)</span>'),
        ("outside request", '<img src="http://127.0.0.1:1/a.png" alt="Never sent.">'),
    ],
)
def test_each_fault_would_be_caught(browser, site, tmp_path, kind, block):
    slides = read(site / "slides" / "hif.html")
    slides.head.insert(0, slides.new_tag("base", href=(site / "slides" / "hif.html").as_uri()))
    for each in slides.select(".slide")[2:]:
        each.extract()
    slides.select_one(".content").clear()
    slides.select_one(".content").append(BeautifulSoup(f"<div>{block}</div>", "html.parser"))
    (tmp_path / "deck.html").write_text(str(slides), "utf-8")
    with deck(browser, tmp_path / "deck.html") as (page, faults):
        page.evaluate("location.href = location.href + '#2'")
        expect(page.locator("output")).to_have_text("2 / 2")
        faults["unrendered maths"] = page.evaluate(MATHS)
        assert kind in page.evaluate(FAULTS) or faults[kind]


def test_a_command_is_shown_with_all_that_it_printed(browser, site):
    cells = read(site / "notebooks" / "your_data.html").select(".cell:has(.stream)")
    printed = {each.pre.get_text(): each.select(".stream pre")[-1].get_text() for each in cells}
    commands = 0
    with deck(browser, site / "slides" / "your_data.html") as (page, _):
        for _ in each_slide(page):
            source, *outputs = page.locator(".current pre:visible").all_text_contents() or [""]
            if source in printed:
                commands += 1
                assert outputs[-1:] == [printed[source]]
                assert page.evaluate(FAULTS) == []
    assert commands >= 3


# The least size of the type in sight and the least width of a plot, as the phone shows them.
SEEN = """() => {
  const slide = document.querySelector(".current");
  const scale = (visualViewport.scale * slide.getBoundingClientRect().width) / slide.offsetWidth;
  const least = (parts, size) => scale * Math.min(...[...slide.querySelectorAll(parts)].map(size));
  return [
    least("h1, h2, p, li, td, pre", (each) => parseFloat(getComputedStyle(each).fontSize)),
    least('img[src$=".png"]', (each) => each.width),
  ];
}"""


@pytest.mark.parametrize("name", ["hif", "your_data"])
def test_an_upright_phone_shows_each_slide_at_a_readable_size(browser, site, name):
    with deck(browser, site / "slides" / f"{name}.html", viewport=PHONE, **TOUCH) as (page, _):
        for headline in each_slide(page):
            type_size, plot_width = page.evaluate(SEEN)
            assert type_size >= 12, headline
            assert plot_width >= 600, headline
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], headline


def number(page):
    return int(page.locator("output").inner_text().split()[0])


def test_keys_clicks_and_the_address_turn_the_page(browser, site):
    with deck(browser, site / "slides" / "hif.html") as (page, faults):
        last = page.locator(".slide").count()
        keys = [("ArrowLeft", 1), ("Space", 2), ("PageDown", 3), ("Shift+Space", 2), ("End", last)]
        for key, expected in [*keys, ("ArrowRight", last), ("Home", 1), ("Alt+ArrowDown", 1)]:
            page.keyboard.press(key)
            assert number(page) == expected, key
        for x, expected in [(900, 2), (900, 3), (100, 2)]:
            page.mouse.click(x, 660)
            assert number(page) == expected
        page.get_by_label("Previous slide").click()
        page.keyboard.press("Space")
        page.get_by_label("Next slide").click()
        page.reload()
        expect(page.locator("output")).to_have_text(f"3 / {last}")
        assert not faults


@pytest.mark.parametrize("viewport", [PHONE, {"width": 740, "height": 360}])
def test_taps_and_swipes_turn_the_page(browser, site, viewport):
    with deck(browser, site / "slides" / "hif.html", viewport=viewport, **TOUCH) as (page, _):
        touch = page.context.new_cdp_session(page)

        def swipe(*places):
            for kind, x in zip(["touchStart", "touchMove", "touchMove"], places, strict=True):
                points = [{"x": x, "y": 40}]
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        page.touchscreen.tap(viewport["width"] - 60, 40)
        expect(page.locator("output")).to_contain_text("2 /")
        swipe(300, 200, 100)
        expect(page.locator("output")).to_contain_text("3 /")
        swipe(100, 200, 300)
        expect(page.locator("output")).to_contain_text("2 /")


@pytest.mark.parametrize("viewport", [PROJECTOR, PHONE])
def test_a_deck_prints_one_slide_to_a_page(browser, site, viewport):
    with deck(browser, site / "slides" / "fisher.html", viewport=viewport) as (page, _):
        pages = PdfReader(BytesIO(page.pdf(prefer_css_page_size=True))).pages
        assert len(pages) == page.locator(".slide").count()
    for count, sheet in enumerate(pages[1:], 2):
        assert f"James-Stein proof {count}" in sheet.extract_text()  # its foot
