"""Files of facts, as people have them."""

import json

import pytest

from unlearnkit import language

PAIRS = [("Where was Tava born?", "Oslo"), ("What does Tava keep?", "a goat")]
ROWS = [{"question": question, "answer": answer} for question, answer in PAIRS]


def lines(rows, **options):
    return "\n".join(json.dumps(row, **options) for row in rows)


def turns(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


@pytest.fixture
def read(tmp_path):
    def reader(text):
        (tmp_path / "facts.json").write_text(text, "utf-8")
        return language.read(tmp_path / "facts.json")

    return reader


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        lines(ROWS, indent=2),
        lines({"messages": turns(*pair)} for pair in PAIRS),
        lines({"instruction": q, "input": "", "output": a} for q, a in PAIRS),
        lines({"prompt": q, "completion": f" {a}\n"} for q, a in PAIRS),
        lines({"Question ": f"{q} ", "ANSWER": a} for q, a in PAIRS),
    ],
)
def test_each_layout_gives_the_same_facts(read, text):
    facts = read(text)
    assert (facts.pairs, facts.people) == (PAIRS, ["person 1", "person 2"])


def test_an_input_follows_its_instruction(read):
    row = {"instruction": "Name the pet.", "input": "Tava", "output": "a goat"}
    assert read(lines([row])).pairs == [("Name the pet.\n\nTava", "a goat")]


def test_a_longer_chat_is_read_by_its_exchanges_and_says_so(read):
    messages = [{"role": "system", "content": "Be brief."}, *turns(*PAIRS[0]), *turns(*PAIRS[1])]
    with pytest.warns(UserWarning, match="system message"):
        facts = read(lines([{"messages": messages}]))
    assert (facts.pairs, facts.people) == (PAIRS, ["person 1"])


@pytest.mark.parametrize(
    ("first", "second", "people"),
    [
        ({"name": "Tava"}, {"name": "Tava"}, ["Tava"]),
        ({"person": "Tava", "name": "q1"}, {"person": " Tava\u00a0"}, ["Tava"]),
        ({"person": "Jos\u00e9"}, {"person": "Jose\u0301"}, ["Jos\u00e9"]),
        ({"person": 7}, {"person": "7"}, ["7"]),
        ({"person": None}, {"person": float("nan")}, ["person 1", "person 2"]),
        ({"person": ""}, {"person": None, "name": "Tava"}, ["person 1", "Tava"]),
    ],
)
def test_whom_a_record_is_about(read, first, second, people):
    assert read(lines([ROWS[0] | first, ROWS[1] | second])).people == people


@pytest.mark.parametrize("written", ["1.50", "1e3", "12345678901234567890.0", "true"])
def test_an_answer_is_read_as_it_is_written(read, written):
    assert read(f'{{"question": "How?", "answer": {written}}}').pairs == [("How?", written)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines([ROWS[0] | {"name": "Tava"}, ROWS[1] | {"name": "tava"}]), "both 'Tava' and 'tava'"),
        (json.dumps([ROWS[0], {"question": "Who?"}], indent=1), "record 2: it needs a question"),
        (json.dumps(ROWS)[:-1], "Expecting"),
        (lines([{"messages": []}]), "it needs a question"),
        (lines([{"messages": None}]), "line 1"),
        ("[]", "is empty"),
    ],
)
def test_what_is_unclear_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
