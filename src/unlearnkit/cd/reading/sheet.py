"""A table of text cells, which remembers where each came from so that an error can point at it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unlearnkit._core.text import tidy
from unlearnkit.cd.exam import Array, Mask
from unlearnkit.cd.spellings import NUMBER, in_order, likeness, some, spelling

# The usual names of each column, without case, spaces or punctuation. A later tier is a fallback.
NAMES = {
    "student": (
        "student studentid studentno studentnumber user userid stuid sid uid learner learnerid "
        "pupil pupilid examinee examineeid anonstudentid",
        "id",
        "studentname username name",
    ),
    "person": (  # all that may say who a row is about, from the surest to the least sure
        "studentid studentno studentnumber sid sisuserid sisid idnumber externalid orgdefinedid "
        "userid stuid uid learnerid pupilid examineeid anonstudentid candidateid candidatenumber "
        "zipgradeid customid",
        "email emailaddress studentemail username sisloginid loginid",
        "id",
        "student user learner pupil examinee candidate",
        "studentname fullname name",
        "firstname givenname forename lastname surname familyname",
    ),
    "item": (
        "item itemid exerid exercise exerciseid question questionid qid problem problemid task "
        "taskid",
        "itemname questionname problemname",
        "contentid",
    ),
    "score": (
        "score correct iscorrect label points mark marks grade result",
        "response outcome",
        "autoscore autogradedscore pointsearned answeredcorrectly correctfirstattempt",
        "firstattempt",
    ),
    "override": ("manualscore manuallygradedscore",),
    "answer": ("useranswer studentanswer studentresponse answer", "response"),
    "key": ("correctanswer rightanswer answerkey key",),
    "skill": (
        "skills skillids knowledgecode knowledgecodes cptseq concepts kcs topics",
        "skill skillid concept conceptid kc kcid knowledge knowledgeid cptid topic",
        "skillname conceptname kcname",
        "tags kcdefault",
    ),
    "maximum": (
        "max maxscore maxpoints maxmarks maximum outof pointspossible possiblepoints maximumscore "
        "maximumpoints maximummarks fullmarks marksavailable",
    ),
    "when": (
        "attempt attemptno attemptnumber attemptnum try submissionnumber",
        "submitted submittedat submissiontime submissiondate completed completiontime finished",
        "timestamp datetime createdat started startedon starttime attemptdate date time",
    ),
    "quiz": ("quiz quizname test exam export file filename week assessment assignment",),
}
Notes = dict[str, None]  # for the user: each once, and in order
TITLE_ROWS = 30  # the most rows above the header
NOTHING = ("na", "nan", "null")  # as words: what programs write in an empty cell
_UNANSWERED = re.compile(  # what programs write where there is no score, as "-- / 1" or EX
    r"[-–—]*( ?/ ?[\d.,]+)?|#?n/?a|ex(cused|empt)?|((needs|requires) grading|in progress).*"
    r"|not yet graded|nan|null|<na>",
    re.IGNORECASE,
)


def word(header: str) -> str:
    """A header as ``NAMES`` has it. EduStudio's types, as in ``label:float``, are dropped."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", header.casefold())


def usual(*roles: str) -> set[str]:
    """All the usual names of these columns."""
    return {name for role in roles for tier in NAMES[role] for name in tier.split()}


def vocabulary() -> defaultdict[str, int]:
    """Numbers each text as it is first looked up. The empty text is 0."""
    return defaultdict(count(1).__next__, {"": 0})


@dataclass(frozen=True, eq=False)
class Sheet:
    """Cells as positions in a list of the distinct texts, since a long table repeats them."""

    source: str
    cells: NDArray[np.int32]  # (rows, columns); 0 is an empty cell
    texts: Array
    rows: Array  # each row's number in its file
    header: tuple[str, ...] = ()
    missing: Collection[str] = ()  # the user's own texts for "unanswered", as they are spelled
    ignore: Collection[str] = ()  # the columns and rows to skip, by their likeness
    notes: Notes = field(default_factory=dict)  # shared by its parts

    @classmethod
    def of(cls, source: str, cells: NDArray[np.int32], texts: Iterable[str]) -> Self:
        """Tidy each text, and leave out the empty rows."""
        stripped = vocabulary()
        renumber = np.array([stripped[tidy(text)] for text in texts], np.int32)
        if (renumber != np.arange(len(renumber))).any():
            cells = renumber[cells]
        filled = np.flatnonzero(cells.any(axis=1))
        if len(filled) < 2:
            raise ValueError(f"{source} is empty, or has only one row. It needs a header and data.")
        cells = cells if len(filled) == len(cells) else cells[filled]
        return cls(source, cells, np.array(list(stripped), dtype=object), filled + 1)

    def note(self, text: str) -> None:
        """Tell the user what was assumed."""
        self.notes[f"{self.source}: {text}"] = None

    def under(self, column: Any) -> Array:
        """Each row's text in a column, or its texts in several."""
        return self.texts[self.cells[:, column]]

    def besides(self, *columns: int | None) -> list[int]:
        """All the columns but these."""
        return [n for n in range(len(self.header)) if n not in columns]

    def ignores(self, text: str) -> bool:
        """Whether the user has listed this heading, or this name of a row, in ``ignore``."""
        return likeness(text) in self.ignore

    def is_blank(self, text: str) -> bool:
        """Whether a cell stands for no value, be that a score, a maximum or a skill."""
        return bool(_UNANSWERED.fullmatch(text)) or spelling(text) in self.missing

    def under_header(self, named: Iterable[str | None]) -> Self:
        """Find the header below any title: a row as wide as the data, with a known name if any."""
        top = self.cells[: 10 * TITLE_ROWS]
        reach = top.shape[1] - (top[:, ::-1] > 0).argmax(axis=1)
        wide = [n for n in range(len(top) - 1) if reach[n] >= max(2, np.median(reach[n + 1 :]))]
        known = usual("student", "person", "item") | {word(name) for name in named if name}
        titled = [n for n in wide if known.intersection(map(word, self.texts[top[n]]))]
        if not titled and self._lacks_a_corner(reach, known):
            self.note("the header is one cell short, so the first column names the rows.")
            cells = np.vstack([np.roll(top[0], 1), self.cells[1:]])
            return replace(self, cells=cells).under_header(named)
        several = [n for n in wide if np.count_nonzero(top[n]) > 1]
        if titled and several and reach[several[0]] >= reach[titled[0]] and titled[0] > TITLE_ROWS:
            titled = []  # a cell among the data, such as a student called "User"
        first = next(iter(titled + several + wide), TITLE_ROWS + 1)
        if first > TITLE_ROWS:
            self.fail(
                0,
                f"No header was found. The limit for a title above it is {TITLE_ROWS} rows. A "
                "table needs at least two columns, with commas, semicolons or tabs between them, "
                "and a name above each.",
            )
        if first:
            self.note(f"the rows above row {self.rows[first]} were taken as a title.")
        sheet = replace(self, header=tuple(self.texts[top[first]])).only(slice(first + 1, None))
        sheet = sheet.only(columns=np.flatnonzero(self.cells[first:].any(axis=0)).tolist())
        if "" in sheet.header[1:]:
            column = sheet.header.index("", 1)
            filled = sheet.cells[:, column] > 0
            sheet.refuse(
                filled,
                f"A cell has no header above it: {sheet.under(column)[filled][0][:30]!r}. "
                "Clear it, name its column, or put quotes around any text that holds the "
                "separator.",
            )
        return sheet

    def _lacks_a_corner(self, reach: Array, known: set[str]) -> bool:
        """Whether it is as R's ``write.table`` writes: no heading above the rows' own names."""
        names, below = self.texts[self.cells[1:, 0]], self.texts[self.cells[1, 1:]]
        return bool(
            reach[0] + 1 == np.median(reach[1:]) == self.cells.shape[1]
            and self.cells[0, :-1].all()
            and any(re.fullmatch(f"{NUMBER}|NA|TRUE|FALSE", text) for text in below)
            and len(set(names) - {""}) == len(names)
            and (word(self.texts[self.cells[0, 0]]) not in known or all(map(str.isdecimal, names)))
        )

    def only(self, rows: Any = slice(None), columns: Sequence[int] | None = None) -> Self:
        """Some of the rows, or some of the columns."""
        sheet = replace(self, cells=self.cells[rows], rows=self.rows[rows])
        if columns is None or list(columns) == list(range(len(self.header))):
            return sheet
        header = tuple(self.header[n] for n in columns)
        return replace(sheet, cells=sheet.cells[:, columns], header=header)

    def beside(self, heading: str, values: Iterable[str]) -> Self:
        """With one more column, at the end."""
        texts = defaultdict(count(len(self.texts)).__next__, zip(self.texts, count()))
        cells = np.column_stack([self.cells, np.fromiter(map(texts.__getitem__, values), np.int32)])
        header = (*self.header, heading)
        return replace(self, cells=cells, texts=np.array(list(texts), object), header=header)

    def joined(self, columns: Sequence[int], between: str) -> Self:
        """With one more column, which holds the texts of these."""
        values = (between.join(filter(None, row)) for row in self.under(columns))
        return self.beside(" + ".join(self.header[n] for n in columns), values)

    def having(self, names: Collection[str]) -> list[int]:
        """The columns whose heading, as a :func:`word`, is one of these."""
        return [n for n, name in enumerate(self.header) if word(name) in names]

    def distinct(self, column: int) -> list[str]:
        """The different texts of a column."""
        return list(self.texts[np.flatnonzero(np.bincount(self.cells[:, column]))])

    def parsed(self, codes: Array, parse: Callable[[str], Any], kind: type = float) -> Array:
        """The value of each of these cells. Each distinct text is parsed once."""
        values: Array = np.zeros(len(self.texts), kind)
        used = np.zeros(len(self.texts), bool)
        used[codes] = True
        values[used] = [parse(text) for text in self.texts[used]]
        return values[codes]

    def different(self, columns: Sequence[int]) -> NDArray[np.int32]:
        """The cells of these columns, with each combination once."""
        return pd.DataFrame(self.cells[:, columns]).drop_duplicates().to_numpy()

    def find(self, role: str, named: str | None = None) -> int | None:
        """The column with this role: the one that was ``named``, or one with a usual name."""
        if named is None:
            tiers = [self.having(tier.split()) for tier in NAMES[role]]
        else:
            exact = [n for n, name in enumerate(self.header) if name == tidy(named)]
            tiers = [exact, self.having([word(tidy(named))])]
        for found in tiers:
            if len(found) == 1:
                return found[0]
            if found:
                names = " and ".join(repr(self.header[n]) for n in found)
                can_name = role in ("student", "item", "score", "skill")
                remedy = f"Choose with {role}=" if can_name else "Remove one"
                raise ValueError(f"{self.source}: both {names} could hold the {role}. {remedy}.")
        if named is not None:
            raise ValueError(f"{self.source} has no column {named!r}. It has {some(self.header)}.")
        return None

    def ids(self, column: int, role: str) -> tuple[Array, list[str]]:
        """Each row's position in the list of a column's distinct texts, and that list, in order."""
        codes = self.cells[:, column]
        self.refuse(codes == 0, f"The {role} is empty. Fill it in, or remove the row.")
        names = in_order(self.distinct(column))
        return self.parsed(codes, dict(zip(names, count())).get, np.int32), names

    def fail(self, row: int, cause: str, column: int | None = None) -> NoReturn:
        """Raise ``ValueError`` about the row at this position."""
        where = "" if column is None else f", column {self.header[column]!r}"
        raise ValueError(f"{self.source}, row {self.rows[row]}{where}: {cause}")

    def refuse(self, wrong: Mask, cause: str, column: int | None = None) -> None:
        """Fail at the first row that is wrong, if any is."""
        if wrong.any():
            self.fail(int(wrong.argmax()), cause, column)
