"""The ways in which one name or id gets written, by people, spreadsheets and code pages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

from unlearnkit._core.text import tidy

NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
_DIGITS = re.compile("([0-9]+)")
_TYPED = str.maketrans("‘’“”‐–—", "''\"\"---")
_CODE_PAGES = (
    *("utf-8", "cp1251", "cp1253", "cp1255", "cp1256", "cp866", "cp874", "koi8_r"),
    *("iso8859_5", "iso8859_7", "mac_cyrillic", "gbk", "big5", "cp932", "euc_jp", "cp949"),
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_RUINED = re.compile(
    r".*[?\ufffd].*|#.*[#!]"  # letters that a code page lacked; ##### and #NUM!
    r"|\d(?:[.,]\d+)?e\+?\d+|\d{15}0+"  # a long number, rounded
    rf"|\d+[-/ .]+{_MONTH}.*|{_MONTH}[-/ .]\d+|\d+[-/.]\d+[-/.]\d+(?: 00:00:00)?",  # a date
    re.IGNORECASE,
)


def in_order(ids: Iterable[str]) -> list[str]:
    """Sorted as a person would, with 2 before 10, so that a file's order does not matter."""

    def key(text: str) -> tuple[str, str]:
        parts = _DIGITS.split(text)
        parts[1::2] = [digits.zfill(20) for digits in parts[1::2]]
        return "".join(parts), text

    return sorted(ids, key=key)


def some(texts: Sequence[object], most: int = 8) -> str:
    """The first few of a list, for a message."""
    shown = ", ".join(repr(t[:40]) if isinstance(t, str) else str(t) for t in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def likeness(text: str) -> str:
    """The same for texts that may be one name typed twice, as O'Neil and o’neil."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_TYPED).rstrip(".")


def spelling(text: str) -> str:
    """As :func:`likeness`, and the same for each way to write a number, as 7, 007 and 7.0."""
    if not re.fullmatch(NUMBER, text):
        return likeness(text)
    return f"{Decimal(text.replace(',', '.')).normalize():f}"


def guises(text: str) -> set[str]:
    """Rough forms of an id or a name. Two texts that have one in common may be the same person's.

    So it is with S007 and S7, 007 and ="007", José and Jose, "Lee, Ann" and "Ann Lee", and with
    Łukasz and £ukasz, which is how Windows-1252 reads him from Windows-1250. An address's domain
    and a remark in brackets count for nothing.
    """
    plain = text if text.isascii() else "".join(map(_base_letter, text))
    forms = {spelling(text), _bare(plain), _bare(spelling(plain))}
    if re.fullmatch(r"[^\d@]+", plain):
        forms.add(_bare(" ".join(sorted(re.split(r"[ ,]+", plain.casefold())))))
    if len(re.findall("[A-Za-z0-9]", text)) >= 3:  # most code pages agree on these
        forms.add(re.sub(r"[^ -~]+|\?+", "?", text).casefold().replace("? ", "?").rstrip())
    if not plain.isascii():
        forms.update(spelling(tidy(each)) for each in _misread(text))
    if (core := re.sub(r"(?<=.)@.*| ?[(\[].*[)\]]", "", text).strip()) != text:
        forms |= guises(core)
    return forms - {""}


def is_ruined(text: str) -> bool:
    """Whether an id has lost so much that anybody's could have become it, as 1.23457E+11 has."""
    return bool(_RUINED.fullmatch(text))


def _bare(text: str) -> str:
    """Letters and digits alone, with no zeros in front of a number."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\W_]", "", text.casefold()))


def _base_letter(letter: str) -> str:
    """Without its accent or stroke: e for é, L for Ł, and ss for ß."""
    named = re.fullmatch(
        r"LATIN \w+ LETTER (?:DOTLESS )?(\w\w?)( .+)?", unicodedata.name(letter, "")
    )
    return named[1] if named else unicodedata.normalize("NFKD", letter.casefold())


def _misread(text: str) -> Iterable[str]:
    """The text as it comes out if it is saved in a code page, and read as the default one."""
    for page in _CODE_PAGES:
        saved = text.encode(page, "ignore")
        if saved.decode(page, "ignore") == text:
            yield from (saved.decode("cp1252", "ignore"), saved.decode("latin-1"))
