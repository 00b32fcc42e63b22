"""Which of a table's rows are students, which column tells them apart, and their other names."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from unlearnkit.cd.exam import Array, Mask
from unlearnkit.cd.reading.headings import is_bookkeeping
from unlearnkit.cd.reading.sheet import NAMES, NOTHING, Sheet, usual, word
from unlearnkit.cd.spellings import NUMBER, likeness, some

ROW = "(row number)"  # the heading of the ids that a table without any is given
_, EMAILS, ID, _, FULL_NAMES, PARTS = range(len(NAMES["person"]))
TIERS = {name: tier for tier, names in enumerate(NAMES["person"]) for name in names.split()}
SUMMARY = (
    "(class|group|course|overall|grand|item|question|column)?(averages?|avg|mean|median|totals?"
    "|sum|stdev|stddev|standarddeviation|minimum|highest|lowest|(percent|number)correct)"
    "(score|mark|grade|points)?s?"
)
_MADE_UP = "teststudent|studenttest|.+previewuser"
_LABELS = {  # of rows that are no students, as words
    "maxima": "|".join(usual("maximum") - {"max"}),
    "key": "|".join(usual("key") - {"key"}),
    "other": SUMMARY,
    "doubtful": "min|max|sd|std|count|mode",  # also names and initials
}
_MAIL = r"(student|pupil|school|primary)?e?mail(ad\w+|id)?"  # as "E-Mail-Adresse"
Alias = tuple[str, str]  # a kind of column, and a text in it
Aliases = dict[str, list[Alias]]
EMAIL, NAME = "email", "name"


def candidates(sheet: Sheet, columns: Collection[int]) -> dict[int, int]:
    """Those columns that may say who a row is about, each with its tier, the surest first."""
    found = {n: TIERS[word(sheet.header[n])] for n in sheet.having(TIERS) if n in columns}
    found |= {n: EMAILS for n in columns if re.fullmatch(_MAIL, word(sheet.header[n]))}
    return dict(sorted(found.items(), key=lambda each: (each[1], each[0])))


def name_parts(sheet: Sheet, tiers: dict[int, int]) -> list[int]:
    """The columns of the first and the last name, in that order, if there are both."""
    parts = [n for n in tiers if tiers[n] == PARTS]
    parts.sort(key=lambda n: not word(sheet.header[n]).startswith(("first", "given", "fore")))
    return parts if len(parts) > 1 else []


def kinds_of_rows(sheet: Sheet, labels: Sequence[int], student: int | None) -> Array:
    """For each row of a gradebook: "" for a student, or "maxima", "key", "other" or "ignored".

    ``labels`` are the columns that hold no item. A row that is no student has one label at most.
    """
    kinds = np.zeros(len(sheet.rows), "U8")
    named = candidates(sheet, labels)
    if student is None:  # the first column, then, unless it is R's row numbers or a total
        student = next((n for n in labels if sheet.header[n] or not numbers_rows(sheet, n)), None)
        if student is not None and named and is_bookkeeping(sheet.header[student]):
            student = None
    who = list(named) if student is None else list({*named, student})
    whole, cells = sheet, sheet.cells[:, who]
    if parts := name_parts(sheet, named):  # a label may be spread over both, as in Test, Student
        whole = sheet.joined(parts, " ")
        cells = whole.cells[:, [*who, -1]]
    words = whole.parsed(cells, word, object)

    def matching(pattern: str) -> Mask:
        return np.asarray(np.vectorize(re.compile(pattern).fullmatch, [bool])(words))

    filled = ((cells > 0) & ~matching("|".join(NOTHING)))[:, : len(who)].sum(axis=1)
    for kind, pattern in _LABELS.items():
        kinds[matching(pattern).any(axis=1) & (filled == 1)] = kind
    kinds[matching(_MADE_UP).any(axis=1)] = "other"
    for row in np.flatnonzero(~cells.any(axis=1)) if who else ():
        has_figure = any(re.match(rf"{NUMBER} ?($|[%/])", t) for t in sheet.texts[sheet.cells[row]])
        kinds[row] = "" if has_figure else "other"  # a line of remarks
    above = filled[:-1][kinds[:-1] == ""]  # the students
    all_have_several = len(who) > 1 and len(above) > 0 and (above > 1).all()
    if len(labels) > 3 and all_have_several and filled[-1] == 1:
        last = [t for t in sheet.texts[sheet.cells[-1, labels]] if word(t) not in NOTHING]
        in_words = [text for text in last if re.search(r"[^\d.,]", text)]
        if len(in_words) == 1 and not kinds[-1]:
            kinds[-1] = "other"  # a footer, in any language
    footer = np.logical_and.accumulate(kinds[::-1] != "")[::-1]
    kinds[(kinds == "doubtful") & footer & (kinds[footer] == "other").any()] = "other"
    kinds[kinds == "doubtful"] = ""
    skipped = set(sheet.ignore).difference(map(likeness, sheet.header))
    unwanted = whole.parsed(cells, lambda text: likeness(text) in skipped, bool)
    kinds[unwanted.any(axis=1)] = "ignored"
    return kinds


def identify(sheet: Sheet, labels: Sequence[int]) -> tuple[Sheet, int]:
    """A gradebook's column of ids: the surest of those with a known heading that is filled in.

    If it has only scores, the rows' own names will do, as R writes them, or else their numbers.
    """
    if found := _surest(sheet, labels):
        return found
    if column := list(candidates(sheet, labels)):  # its empty cell will be named
        return sheet, column[0]
    headings = [sheet.header[n] for n in labels]
    if headings == [""] and not any(re.fullmatch(NUMBER, text) for text in sheet.distinct(0)):
        return sheet, 0
    if labels and not (headings == [""] and numbers_rows(sheet, 0)):
        raise ValueError(
            f"{sheet.source} has no heading that is known to stand for students. Name the column "
            f"of ids with student=, from {some(headings)}. If none has them, list those in ignore=."
        )
    sheet.note("it has no column of ids, so its students were numbered by row.")
    return sheet.beside(ROW, map(str, range(1, len(sheet.rows) + 1))), len(sheet.header)


def identify_long(sheet: Sheet, labels: Sequence[int]) -> tuple[Sheet, int | None]:
    """The column of students in a table with a row for each answer."""
    column = sheet.find("student")
    if column is None or (word(sheet.header[column]) == "id" and _unique(sheet, column)):
        found = _surest(sheet, [n for n in labels if n != column])
        if found and (column is None or not _unique(*found)):
            return found
        if column is not None and len(sheet.rows) > 1:
            sheet.note(
                "each 'id' has one answer. If that column numbers the rows, name "
                "the column of students with student=."
            )
    elif (tiers := candidates(sheet, labels)).get(column) == FULL_NAMES:
        for surer in (n for n in tiers if tiers[n] < ID and not _unique(sheet, n)):
            pairs = sheet.only(sheet.cells[:, surer] > 0).different([column, surer])
            if len(pairs) > len(set(pairs[:, 0])):  # two people of one name
                return sheet, surer
    return sheet, column


def leave_out(sheet: Sheet, kinds: Array) -> Sheet:
    """The students' rows alone."""
    if len(rows := np.flatnonzero(kinds == "other")):
        labels = [sheet.texts[row[row > 0][0]] for row in sheet.cells[rows]]
        numbers = some(sheet.rows[rows].tolist())
        sheet.note(f"rows that are no students were skipped: {numbers} ({some(labels)}).")
    if (kinds != "").all():
        raise ValueError(f"{sheet.source} has no students. Check that it is the right file.")
    return sheet.only(kinds == "") if (kinds != "").any() else sheet


def _surest(sheet: Sheet, labels: Sequence[int]) -> tuple[Sheet, int] | None:
    tiers = candidates(sheet, labels)
    whole = [n for n in tiers if not {"", "anonymous"} & set(map(word, sheet.distinct(n)))]
    whole.sort(key=lambda n: tiers[n] == PARTS or (tiers[n] == ID and numbers_rows(sheet, n)))
    if whole and tiers[whole[0]] != PARTS:
        return sheet, whole[0]
    if parts := name_parts(sheet, tiers):
        return sheet.joined(parts, " "), len(sheet.header)
    return None


def _unique(sheet: Sheet, column: int) -> bool:
    return len(sheet.distinct(column)) == len(sheet.rows)


def kind_of(heading: str, text: str = "") -> str:
    """What a column that identifies people holds: ``EMAIL``, ``NAME``, or else its heading."""
    if "@" in text or re.fullmatch(_MAIL, word(heading)):
        return EMAIL
    tier = TIERS.get(word(heading.partition(" + ")[0]))
    return word(heading) if tier is not None and tier <= ID else NAME


def find_aliases(sheet: Sheet, student: int, others: Sequence[int]) -> Aliases:
    """Each student's texts in those of the ``others`` columns whose heading says who they are."""
    tiers = candidates(sheet, others)
    parts = name_parts(sheet, tiers)
    columns = [n for n in tiers if tiers[n] != PARTS and not numbers_rows(sheet, n)]
    aliases: Aliases = {}
    groups = [[n] for n in columns if n != student]
    if parts:
        groups.append(parts)
    for group in groups:
        rows = sheet.texts[sheet.different([student, *group])].tolist()
        pairs = [(one, " ".join(filter(None, texts))) for one, *texts in rows]
        holders = Counter(text for _, text in pairs)
        for one, text in pairs:
            # What three students share is a placeholder, or at any rate singles nobody out.
            if one and holders[text] < 3 and word(text) not in ("", "anonymous", *NOTHING):
                aliases.setdefault(one, []).append((kind_of(sheet.header[group[0]], text), text))
    return aliases


def only_counts(sheet: Sheet, column: int) -> bool:
    """Whether a gradebook's ids are a row counter, under a heading that does not say otherwise."""
    heading = sheet.header[column]
    return heading == ROW or (word(heading) == "id" and numbers_rows(sheet, column))


def numbers_rows(sheet: Sheet, column: int) -> bool:
    """Whether each text is a whole number that could be a row's, if some rows were skipped."""
    texts, last = sheet.distinct(column), sheet.rows.max()
    numbers = (re.fullmatch(r"#?(0|[1-9][0-9]{0,8})(\.0?)?", text) for text in texts)
    return len(texts) == len(sheet.rows) and all(n and int(n[1]) <= last for n in numbers)
