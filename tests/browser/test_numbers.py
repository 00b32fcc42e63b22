"""A teacher sets "exercise 21" from the book, and a student looks for it in a handout."""

from labels import CHAPTERS, labels

from .inspection import opened

NUMBERS = """() => Object.fromEntries(
    [...document.querySelectorAll(".exercise, .proof, div.math[id], figure[id^=fig-]")]
        .map(each => [each.id, each.querySelector(".caption-number, .eqno")])
        .filter(([id, number]) => number)
        .map(([id, number]) => [id.replace("equation-", ""), number.firstChild.data.trim()])
)"""


def test_the_handouts_have_the_books_numbers(browser, site):
    shown = {}
    for name in CHAPTERS:
        with opened(browser, site / "notebooks" / f"{name}.html") as (page, _):
            shown |= page.evaluate(NUMBERS)
    assert len(shown) > 50
    assert shown == {label: labels()[label][1].partition(":")[0] for label in shown}
