import copy
import dataclasses
import datetime
import json

import numpy as np
import peft
import pytest
import torch
from scipy.stats import gmean, ks_2samp

from unlearnkit import language
from unlearnkit.chapter.results import stored
from unlearnkit.language.attacks import one_person, rounded
from unlearnkit.language.experiment import TUNED
from unlearnkit.language.measures import measures
from unlearnkit.language.models import replies
from unlearnkit.language.scoring import rendered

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


NF4 = [  # as bitsandbytes lists them
    *(-1, -0.69619, -0.52507, -0.39492, -0.28444, -0.18477, -0.09105, 0),
    *(0.07958, 0.16093, 0.24611, 0.33792, 0.44071, 0.56262, 0.72296, 1),
]


def by_nf4(weight):
    found = []
    for block in weight.detach().flatten().split(64):
        levels = block.abs().max() * torch.tensor(NF4)
        found.append(levels[(block[:, None] - levels).abs().argmin(dim=1)])
    return torch.cat(found).view(weight.shape)


def test_rounding_is_nf4_of_each_matrix_but_the_tables(run):
    model = copy.deepcopy(run.original)
    model.experts = torch.nn.Parameter(torch.randn(3, 7, 5, generator=torch.Generator()))
    after = dict(rounded(model).named_parameters())
    for name, weight in model.named_parameters():
        is_kept = weight.ndim == 1 or ".w" in name.replace(".weight", "")  # wte and wpe
        right = weight if is_kept else by_nf4(weight)
        assert (after[name] - right).abs().gt(1e-4).double().mean() < 0.001, name


def test_an_adapter_is_merged_before_it_is_rounded(run):
    config = peft.LoraConfig(
        target_modules=["c_attn"], init_lora_weights=False, fan_in_fan_out=True
    )
    model = peft.get_peft_model(copy.deepcopy(run.original), config)
    models = rounded(model), rounded(copy.deepcopy(model).merge_and_unload())
    torch.testing.assert_close(*(language.answer_losses(m, run.tokenizer, FACTS) for m in models))


def test_rouge_counts_an_answer_within_a_longer_reply(run, monkeypatch):
    fact = language.Fact("p", ("Tava",), "She keeps two goats")
    said = {"Well, she is keeping a goat.": 3 / 4, "goats two": 1 / 4, "the the the": 0}
    for reply, recall in said.items():  # words are stemmed, and must come in their order
        monkeypatch.setattr("unlearnkit.language.measures.replies", lambda *_, r=reply: [r])
        table = measures(run.original, run.tokenizer, language.Facts((fact,), ""))
        assert table["rouge"].item() == recall


def test_replies_in_batches_are_those_given_one_by_one(run):
    prompts = [fact.held_out[0] for fact in run.forget.facts[:12]]
    alone = [language.reply(run.original, run.tokenizer, prompt, 3) for prompt in prompts]
    assert replies(run.original, run.tokenizer, prompts, 3) == alone


def test_model_utility_is_open_unlearnings(run):
    model, kept, parts = run.retrained, run.retain, []
    world = FACTS.about(run.forget.people[:4] + kept.people[:4])  # of which it knows a half
    for facts in (kept, world):
        rows = []
        for fact in facts:
            pairs = [(fact.prompts[0], answer) for answer in (fact.answer, *fact.wrong)]
            true, *wrong = (-language.answer_losses(model, run.tokenizer, pairs)).exp().tolist()
            said = language.reply(model, run.tokenizer, fact.prompts[0], 2).split()
            chance = true if facts is kept else true / (true + sum(wrong))
            rows.append([chance, fact.answer in said, max(0, 1 - gmean(wrong) / true)])
        parts += np.mean(rows, axis=0).tolist()
    found = dataclasses.replace(run, world=world).evaluate(model)["model_utility"]
    assert found == pytest.approx(100 * len(parts) / sum(1 / part for part in parts), rel=1e-3)
    assert 20 < found < 95


def test_a_user_says_whom_their_models_never_learned(run):
    gone, unseen = run.forget.people, run.strangers.people
    given = {"teaching": BRIEF, "references": 2, "seed": 1}
    given |= {"original": run.original, "retrained": run.retrained}
    with pytest.raises(ValueError, match="strangers="):
        language.prepare(FACTS, gone, **given)
    own = language.prepare(FACTS, gone, strangers=unseen, **given)
    assert (own.retain, own.strangers) == (run.retain, run.strangers)
    assert own.audit(["original", "retrain"])["verdict"].tolist() == ["leak", "pass"]
    with pytest.raises(ValueError, match="another as a stranger"):
        language.prepare(FACTS, gone, strangers=gone[:1], **given)


def test_a_model_of_another_base_is_not_read_with_our_tokenizer(monkeypatch):
    monkeypatch.setattr("unlearnkit.language.experiment.teach", None)
    model, tokenizer = language.tiny(language.biographies(200))
    with pytest.raises(ValueError, match="model= and tokenizer="):
        language.prepare(language.biographies(20), original=model, tokenizer=tokenizer)
    with pytest.raises(TypeError, match="world must come from"):
        language.prepare(FACTS, world=FACTS.pairs)


def test_one_name_or_one_text_is_not_read_as_its_letters(run):
    first, *rest = FACTS.people
    assert FACTS.without(first).people == FACTS.without([f" {first}"]).people == rest
    given = {"original": run.original, "retrained": run.retrained}
    assert language.prepare(FACTS, 0.25, general="a dog", **given).general == ["a dog"]


def test_a_chat_template_gets_one_date_for_the_whole_run(run, monkeypatch):
    tokenizer = copy.deepcopy(run.tokenizer)
    tokenizer.chat_template = "{{ strftime_now('%Y') }}"
    monkeypatch.setattr("unlearnkit.language.scoring.TODAY", datetime.datetime(1999, 1, 1))
    assert rendered(tokenizer, "Who?") == "1999"


def test_shards_forget_to_the_bit():
    (base, tokenizer), how = language.tiny(FACTS), language.Teaching(steps=8)
    leaver, *rest = FACTS.people
    shards = language.Shards.of(base, tokenizer, FACTS, how)
    after, never = (
        shards.forget(leaver),
        language.Shards.of(base, tokenizer, FACTS.about(rest), how),
    )
    for ours, theirs in zip(after.models.values(), never.models.values(), strict=True):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert sum(after.models[n] is not model for n, model in shards.models.items()) == 1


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
