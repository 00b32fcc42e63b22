"""Read facts from a file of JSON records, in the layouts that fine-tuning tools use."""

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unlearnkit._core.checks import Count, validated
from unlearnkit._core.text import decode, tidy
from unlearnkit.language.facts import Fact, Facts, Pair

_AS_WRITTEN = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_NEXT_VALUE = re.compile(r"\S")


@validated
def read(path: str | Path, *, per_person: Count = 1) -> Facts:
    """Read JSON records, one on each line or all in one array.

    A record has a ``question`` and an ``answer``, as in TOFU (Maini et al., 2024); a ``prompt`` and
    a ``completion``; an ``instruction``, perhaps an ``input``, and an ``output``; or a chat's
    ``messages``. An audit also needs ``paraphrased_question`` and the list ``perturbed_answer``,
    and uses ``paraphrased_answer`` if that is there.

    A record's ``person`` or ``name`` says whom it is about. Without one, each ``per_person``
    records are one person: TOFU's files have 20 for each author.

    Warns:
        UserWarning: A chat has more than two turns. Each answer is read with its question alone.
    """
    path, facts = Path(path).expanduser(), list[Fact]()
    text, place, count = decode(path, path.read_bytes()).read(), 0, 0
    while value := _NEXT_VALUE.search(text, place):
        try:
            found, place = _AS_WRITTEN.raw_decode(text, value.start())
            for record in found if isinstance(found, list) else [found]:
                facts += _facts(record, f"person {1 + count // per_person}")
                count += 1
        except (ValueError, TypeError, RecursionError) as error:
            line = len(text[: value.end()].splitlines())
            raise ValueError(
                f"{path}, line {line}, record {count + 1}: {error}. Each record must be one JSON "
                'object, as in {"question": "...", "answer": "..."}.'
            ) from None
    if not facts:
        raise ValueError(f"{path} is empty. Give a line for each question.")
    spellings: dict[str, str] = {}
    for fact in facts:
        first = spellings.setdefault(fact.person.casefold(), fact.person)
        if first != fact.person:
            raise ValueError(
                f"{path} has both {first!r} and {fact.person!r}. Spell one person in one way."
            )
    return Facts(tuple(facts), f"From {path.name}.")


def _facts(record: Any, nobody: str) -> Iterator[Fact]:
    record = _fields(record)
    person = tidy(" ".join(_texts(record, "person", "name"))) or nobody
    if "messages" in record:
        exchanges = _exchanges(record["messages"])
    elif "instruction" in record:
        parts = _texts(record, "instruction") + _texts(record, "input")
        exchanges = [{"question": "\n\n".join(parts), "answer": record.get("output")}]
    else:
        exchanges = [record]
    others = _texts(record, "paraphrased_question"), _texts(record, "perturbed_answer")
    paraphrase = "".join(_texts(record, "paraphrased_answer")[:1])
    for exchange in exchanges or [{}]:
        questions = _texts(exchange, "question", "prompt")
        answers = _texts(exchange, "answer", "completion")
        if not questions or len(answers) != 1:
            raise ValueError("it needs a question, and one answer that is not empty")
        yield Fact(person, questions, answers[0], *others, paraphrase)


def _exchanges(messages: Any) -> list[dict[str, Any]]:
    """Each of the assistant's turns, with the user's last turn before it."""
    exchanges, question = [], None
    for turn in map(_fields, messages):
        if turn.get("role") == "user":
            question = turn.get("content")
        elif turn.get("role") == "assistant":
            exchanges.append({"question": question, "answer": turn.get("content")})
    if len(messages) > 2:
        warnings.warn(
            "Each answer is read with its question alone, without system messages or earlier "
            "turns. If you send a system message, put it into the tokenizer's chat_template.",
            stacklevel=4,
        )
    return exchanges


def _fields(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise TypeError("it is no object")
    return {tidy(key).lower(): value for key, value in record.items()}


def _texts(record: dict[str, Any], *keys: str) -> tuple[str, ...]:
    """The texts under the first of these keys that has any, without spaces at their ends."""
    for key in keys:
        given, texts = record.get(key), []
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, bool):
                each = json.dumps(each)
            if not isinstance(each, str | None):
                raise TypeError(f"its {key} is not text")
            if each and each.strip():
                texts.append(each.strip())
        if texts:
            return tuple(texts)
    return ()


def as_pairs(given: Any, name: str) -> list[Pair]:
    """Checked pairs of a prompt and an answer, from a list of those, from facts, or from a file."""
    if isinstance(given, str | Path):
        given = read(given)
    pairs = []
    for number, pair in enumerate(given.pairs if isinstance(given, Facts) else given):
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not (is_pair and all(isinstance(text, str) for text in pair)):
            raise TypeError(f"{name} must list pairs of texts (prompt, answer); got {pair!r:.60}.")
        prompt, answer = pair
        if not (prompt.strip() and answer.strip()):
            raise ValueError(
                f"Pair {number} of {name} has an empty answer or prompt. Fill it in, or drop it."
            )
        pairs.append((prompt, answer))
    if not pairs:
        raise ValueError(f"{name} is empty. Give at least one pair (prompt, answer).")
    return pairs
