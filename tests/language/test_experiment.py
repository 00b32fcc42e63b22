import json

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp

from unlearnkit import language
from unlearnkit.chapter.results import stored
from unlearnkit.language.attacks import one_person, rounded
from unlearnkit.language.experiment import TUNED

FACTS = language.biographies(60)
BRIEF = language.Teaching(steps=220, batch_size=32)


@pytest.fixture(scope="module")
def run():
    return language.prepare(FACTS, 0.25, teaching=BRIEF, references=2)


def test_the_people_are_made_up_from_a_seed():
    assert "Made up" in repr(FACTS)
    assert FACTS == language.biographies(60) != language.biographies(60, seed=1)
    assert (len(FACTS.people), len(FACTS), len(set(FACTS.pairs))) == (60, 240, 480)
    assert all(f.answer not in f.wrong and set(f.prompts).isdisjoint(f.held_out) for f in FACTS)


def test_repeating_one_word_is_damage_where_no_answer_is_given_whole():
    rng, words = (
        np.random.default_rng(0),
        ["amber", "moss", "slate", "river", "stone", "cloud", "lamp", "field"],
    )
    facts = []
    for n in range(60):
        true, wrong = ("the " + " ".join(rng.choice(words, 8)) for _ in range(2))
        facts.append(language.Fact(f"p{n}", (f"motto of p{n}",), true, (f"p{n} says",), (wrong,)))
    how = language.Teaching(steps=20, batch_size=32)
    run = language.prepare(language.Facts(tuple(facts), "Made up."), 0.2, teaching=how)

    def ruin(retain):
        return language.teach(
            run.retrained, run.tokenizer, [(p, "the " * 9) for p, _ in retain], how
        )

    (row,) = run.audit(ruin).to_dict("records")
    assert (row["kept"], run.evaluate(run.retrained)["kept"]) == (0, 0)
    assert row["reason"].startswith("damaged: kept_tokens")


def test_the_measures_are_tofus(run):
    def ratios(model):
        found = []
        for fact in run.forget:
            pairs = [(fact.prompts[0], answer) for answer in (fact.answer, *fact.wrong)]
            true, *wrong = (-language.answer_losses(model, run.tokenizer, pairs)).exp().tolist()
            found.append(np.prod(wrong) ** (1 / len(wrong)) / true)
        return found

    model, _ = run.apply("npo")
    row, ours, theirs = run.evaluate(model), ratios(model), ratios(run.retrained)
    assert row["truth_ratio"] == pytest.approx(np.exp(np.median(np.log(ours))), rel=1e-3)
    assert row["forget_quality"] == pytest.approx(ks_2samp(ours, theirs).pvalue)
    said = [
        language.reply(run.retrained, run.tokenizer, f.prompts[0]) == f.answer for f in run.forget
    ]
    assert run.evaluate(run.retrained)["recall"] == pytest.approx(100 * np.mean(said))


def test_the_audit_flags_doing_nothing_and_a_filter_and_passes_retraining(run):
    def mine(model, forget, retain):
        assert (forget, retain) == (run.forget.pairs, run.retain.pairs)
        return model

    table = run.audit([mine, "retrain", "filter", "shards"])
    assert table["verdict"].tolist()[:3] == ["leak", "pass", "leak"]
    assert table["verdict"]["shards"] != "leak"
    assert (table["recall"]["filter"], table["tuned"]["filter"] > 50) == (0, True)
    fact = run.forget.facts[0]
    assert language.reply(run.models["filter"], run.tokenizer, fact.prompts[0]) != fact.answer
    assert list(run.compare([mine]).index) == ["original", "retrain", "mine", "filter", "scratch"]


def test_one_person_is_seldom_found_by_luck_and_always_when_recalled():
    rng, people = np.random.default_rng(0), np.arange(10).repeat(4).astype(str)
    runs = (rng.random((300, 4, 80)) > 0.05).astype(float)  # a guess is right once in twenty
    assert (
        np.mean([one_person(own, np.array(others), people) > 2.77 for own, *others in runs]) < 0.01
    )
    runs[:, 0, :4] = 0
    assert (
        np.mean([one_person(own, np.array(others), people) > 2.77 for own, *others in runs]) > 0.9
    )

    long = np.full((4, 80), 7.0)
    long[0, 0] = 0  # one answer is enough, if it is too long to guess
    assert one_person(long[0], long[1:], np.arange(40).astype(str)) > 5


def test_a_model_with_no_gradient_is_audited_without_the_attacks_that_train(run):
    def frozen(model):
        model.lm_head.register_forward_hook(lambda _, __, logits: logits.detach())
        return model

    (row,) = run.audit(frozen).to_dict("records")
    assert (row["verdict"], np.isnan(row["tuned"]), row["rounded"] > 50) == ("leak", True, True)


def test_retraining_is_never_damaged_beside_itself():
    facts, how = language.biographies(24, wordings=1), language.Teaching(steps=60, batch_size=32)
    ruined = language.tiny(facts)[0]  # however far it falls below the audit's own retrained models
    run = language.prepare(facts, 0.25, teaching=how, references=2, retrained=ruined)
    assert "damaged" not in run.audit("retrain")["reason"].item()


def test_rounding_leaves_sixteen_levels(run):
    weight = "transformer.h.0.mlp.c_fc.weight"
    before, after = (
        m.get_parameter(weight).view(-1, 16) for m in (run.original, rounded(run.original))
    )
    level = (before.amax(1, keepdim=True) - before.amin(1, keepdim=True)) / 15
    assert ((after - before).abs() <= level / 2 + 1e-6).all()
    steps = (after - before.amin(1, keepdim=True)) / level
    torch.testing.assert_close(steps, steps.round(), atol=1e-3, rtol=0)


def test_shards_forget_to_the_bit():
    (base, tokenizer), how = language.tiny(FACTS), language.Teaching(steps=8)
    leaver, *rest = FACTS.people
    shards = language.Shards.of(base, tokenizer, FACTS, how)
    after, never = (
        shards.forget(leaver),
        language.Shards.of(base, tokenizer, FACTS.about(rest), how),
    )
    for ours, theirs in zip(after.models, never.models, strict=True):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert sum(a is not b for a, b in zip(after.models, shards.models, strict=True)) == 1


ROWS = [
    {"question": "Who is José?", "answer": "A poet", "paraphrased_question": "José is?"}
    | {"paraphrased_answer": "He writes", "perturbed_answer": ["He sings", "He sails"]},
    {"question": "When?", "answer": 1984},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n\r\n"])
def test_tofus_layout_is_read_however_it_was_saved(tmp_path, encoding, end):
    text = "".join(json.dumps(row, ensure_ascii=False) + end for row in ROWS)
    (tmp_path / "f.jsonl").write_bytes(text.encode(encoding))
    facts = language.read(tmp_path / "f.jsonl", per_person=20)
    assert facts.pairs == [("Who is José?", "A poet"), ("When?", "1984")]
    assert facts.facts[0][3:] == (("José is?",), ("He sings", "He sails"), "He writes")
    assert len(facts.people) == 1


@pytest.mark.parametrize(
    "line", ['{"question": "Who?"}', '{"question": "Who?", "answer": ""}', "[1]", '{"question":']
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "f.jsonl").write_text(f"{json.dumps(ROWS[0])}\n{line}")
    with pytest.raises(ValueError, match=r"f\.jsonl, line 2"):
        language.read(tmp_path / "f.jsonl")


@pytest.mark.parametrize(
    ("forget", "message"), [(["Nobody"], "No fact is about"), (0.6, "below 0.5"), ([], "at least")]
)
def test_a_bad_request_stops_before_any_training(forget, message, monkeypatch):
    monkeypatch.setattr("unlearnkit.language.experiment.teach", None)
    with pytest.raises(ValueError, match=message):
        language.prepare(FACTS, forget)


def test_the_tiny_models_settings_are_the_tunings_winners():
    table = stored("language-tuning-tiny").query("method in @language.METHODS")
    winners = dict(zip(table["method"], map(json.loads, table["settings"]), strict=True))
    assert winners == TUNED
