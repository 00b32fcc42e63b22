"""Each loss beside a plain transcription, and what a user's own model can count on."""

import copy
import json

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from torch.nn.functional import logsigmoid

from unlearnkit import hif, language
from unlearnkit.language.scoring import encode

FORGET = [("Who wrote it?", "Mira Quelby did"), ("Where does Mira live?", "In Oslo")]
RETAIN = [("What is the sky?", "It is blue and very wide"), ("Name a pet.", "A dog")]
TEMPLATE = (
    "<s>{% for m in messages %}{{ m.role[0] }}:{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")


def tokenizer_of(begins=False, template=None):
    """Byte pairs, with no padding token."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=290,
        initial_alphabet=alphabet,
        special_tokens=["<s>", "</s>"],
        show_progress=False,
    )
    core.train_from_iterator([" ".join(pair) for pair in FORGET + RETAIN], trainer)
    if begins:
        marks = [("<s>", 0), ("</s>", 1)]
        core.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=marks)
    options = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **options)


TOKENIZER = tokenizer_of()
SIZES = {"vocab_size": 290, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"max_position_embeddings": 64, "bos_token_id": 0, "eos_token_id": 1}
WIDE = {"intermediate_size": 32, "num_key_value_heads": 2}
CONFIGS = {
    "gpt2": transformers.GPT2Config(**SIZES),
    "llama": transformers.LlamaConfig(**SIZES, **WIDE),
    "gemma2": transformers.Gemma2Config(**SIZES, **WIDE, head_dim=8, final_logit_softcapping=0.1),
}


def model_of(kind="gpt2"):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]).eval()


def plain(model, pair, **options):
    """The model's own output for one pair, and the length of the answer."""
    head, tokens = (TOKENIZER(text)["input_ids"] for text in (pair[0], " ".join(pair)))
    labels = torch.tensor([[-100] * len(head) + tokens[len(head) :]])
    return model(torch.tensor([tokens]), labels=labels, **options), len(tokens) - len(head)


def ell(model, pairs):
    found = [plain(model, pair) for pair in pairs]
    return torch.stack([out.loss * n for out, n in found]), torch.tensor([n for _, n in found])


def usual(model, pairs):
    total, length = ell(model, pairs)
    return total.sum() / length.sum()


@pytest.mark.parametrize("kind", CONFIGS)
def test_an_answers_loss_is_the_models_own(kind):
    model = model_of(kind)
    ours = language.answer_losses(model, TOKENIZER, FORGET + RETAIN)
    torch.testing.assert_close(ours, ell(model, FORGET + RETAIN)[0].detach())


def rmu_loss(model, original):
    def hidden(m, pairs):
        found = [plain(m, pair, output_hidden_states=True) for pair in pairs]
        return torch.cat([out.hidden_states[1][0, -n - 1 : -1] for out, n in found])

    direction = torch.rand(16, generator=torch.Generator().manual_seed(0))
    misled = (hidden(model, FORGET) - 20 * direction / direction.norm()).square().mean()
    return misled + (hidden(model, RETAIN) - hidden(original, RETAIN).detach()).square().mean()


LOSSES = {
    "ga": lambda m, _: -usual(m, FORGET),
    "graddiff": lambda m, _: usual(m, RETAIN) - usual(m, FORGET),
    "npo": lambda m, old: (
        usual(m, RETAIN)
        - 20 * logsigmoid(0.1 * (ell(m, FORGET)[0] - ell(old, FORGET)[0].detach())).mean()
    ),
    "simnpo": lambda m, _: (
        usual(m, RETAIN) - 2 / 4.5 * logsigmoid(4.5 * (torch.div(*ell(m, FORGET)) - 5.5)).mean()
    ),
    "rmu": rmu_loss,
}


@pytest.mark.parametrize("method", LOSSES)
def test_each_method_takes_the_steps_of_its_formula(method):
    original = model_of("llama")
    theirs = copy.deepcopy(original)
    part = theirs.model.layers[0] if method == "rmu" else theirs
    adam = torch.optim.Adam(part.parameters())
    for done in (1 / 8, 3 / 8, 5 / 8, 7 / 8):
        adam.param_groups[0]["lr"] = 0.01 * (1 - done) / 0.9
        theirs.zero_grad()
        LOSSES[method](theirs, original).backward()
        torch.nn.utils.clip_grad_norm_(part.parameters(), 1)
        adam.step()
    settings = {"learning_rate": 0.01, "steps": 4} | ({"margin": 5.5} if method == "simnpo" else {})
    ours = language.forget(original, TOKENIZER, FORGET, RETAIN, method, **settings)
    ours, theirs, before = (
        torch.nn.utils.parameters_to_vector(m.parameters()) for m in (ours, theirs, original)
    )
    assert (ours - theirs).norm() < 0.01 * (theirs - before).norm()


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_hif_has_the_importances_of_a_loop(kind):
    model = model_of(kind)

    def importance(pairs):
        names, weights = zip(*model.named_parameters(), strict=True)
        slopes = [
            torch.autograd.grad(each, weights, retain_graph=True) for each in ell(model, pairs)[0]
        ]
        return {n: sum(s[k] ** 2 for s in slopes) / len(pairs) for k, n in enumerate(names)}

    expected = hif(model, importance(FORGET), importance(RETAIN))
    ours = language.forget(model, TOKENIZER, FORGET, RETAIN, "hif", alpha=2.0)
    torch.testing.assert_close(ours.state_dict(), expected.state_dict())


def test_undo_ends_at_its_teachers_answers_for_what_is_retained():
    taught = language.teach(
        model_of(),
        TOKENIZER,
        FORGET + RETAIN,
        language.Teaching(steps=150, batch_size=4, learning_rate=0.02),
    )
    settings = {"learning_rate": 0.02, "steps": 200, "noise": 1.0}
    new = language.forget(taught, TOKENIZER, FORGET, RETAIN, "undo", batch_size=4, **settings)
    forgotten, kept = (language.answer_losses(new, TOKENIZER, p) for p in (FORGET, RETAIN))
    assert forgotten.min() > 10 > 3 > kept.max()


@pytest.mark.parametrize(
    ("tokenizer", "expected"),
    [
        (TOKENIZER, "Name a pet.| A dog"),
        (tokenizer_of(begins=True), "<s>Name a pet.| A dog"),
        (tokenizer_of(begins=True, template=TEMPLATE), "<s>u:Name a pet.</s>\na:|A dog</s>\n"),
    ],
)
def test_a_pair_is_laid_out_as_the_model_expects(tokenizer, expected):
    ((tokens, start, _),) = encode(model_of(), tokenizer, RETAIN[1:])
    assert f"{tokenizer.decode(tokens[:start])}|{tokenizer.decode(tokens[start:])}" == expected
    spellings = [("Name a pet. ", "A dog"), ("Name a pet.", " A dog"), RETAIN[1]]
    first, *others = encode(model_of(), TOKENIZER, spellings)
    assert {tuple(each.tokens) for each in others} == {tuple(first.tokens)}


@pytest.mark.parametrize("method", language.METHODS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_result_is_a_plain_model_and_the_old_one_is_unchanged(method, dtype, tmp_path):
    model = model_of().to(dtype).train()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    brief = {"steps": 3, "learning_rate": 0.01}
    settings = {"hif": {"alpha": 2.0}, "filter": {}}.get(method, brief)
    if method == "scratch":
        settings["base"] = transformers.AutoModelForCausalLM.from_config(CONFIGS["gpt2"])
        torch.set_rng_state(state)
    new = language.forget(model, TOKENIZER, FORGET, RETAIN, method, **settings)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.training, model.generation_config.bad_words_ids) == (True, None)
    assert (state.equal(torch.get_rng_state()), TOKENIZER.pad_token) == (True, None)
    new.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), new.state_dict())
    assert (loaded.dtype, bool(loaded.generation_config.bad_words_ids)) == (
        dtype,
        method == "filter",
    )


def test_retraining_from_the_base_owes_nothing_to_the_model():
    base, how = model_of(), language.Teaching(steps=3, batch_size=16, learning_rate=0.01)
    taught = language.teach(base, TOKENIZER, FORGET + RETAIN, how)
    settings = {"steps": 3, "learning_rate": 0.01}
    new = language.forget(taught, TOKENIZER, FORGET, RETAIN, "retrain", base=base, **settings)
    expected = language.teach(base, TOKENIZER, RETAIN, how)
    torch.testing.assert_close(new.state_dict(), expected.state_dict(), rtol=0, atol=0)
    taught.transformer.wpe.requires_grad_(False)
    with pytest.raises(ValueError, match="has learned since base"):
        language.forget(taught, TOKENIZER, FORGET, RETAIN, "retrain", base=base)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": None}, "(?s)no default.*rmu.*npo.*filter"),
        ({"method": "retrain"}, "base="),
        ({"forget": [("Who?", " ")]}, "empty answer"),
        ({"forget": []}, "forget set is empty"),
        ({"forget": ["ab"]}, "pairs of texts"),
        ({"retain": [("x " * 70, "y")]}, "context has 64"),
        ({"retain": [("Who wrote  it?", "Mira Quelby did ")]}, "in both sets"),
        ({"model": transformers.BertForMaskedLM(transformers.BertConfig(**SIZES))}, "not causal"),
        ({"model": transformers.GPT2Model(CONFIGS["gpt2"])}, "no causal"),
        ({"model": torch.nn.Linear(1, 1)}, "no causal"),
        ({"method": "ga", "learning_rate": 1e30}, "Lower learning_rate"),
        ({"steps": 0}, "steps must be"),
    ],
)
def test_bad_input(changes, message):
    given = {"model": model_of(), "forget": FORGET, "retain": RETAIN, "method": "npo"} | changes
    with pytest.raises((ValueError, TypeError, FloatingPointError), match=message):
        language.forget(tokenizer=TOKENIZER, **given)


def test_code_that_comes_with_a_model_is_never_run(tmp_path):
    model_of().save_pretrained(tmp_path)
    TOKENIZER.save_pretrained(tmp_path)
    assert language.reply(*language.load(tmp_path), "Who", 2) == language.reply(
        model_of(), TOKENIZER, "Who", 2
    )
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(ValueError, match="code of its own"):
        language.load(tmp_path)
    assert not (tmp_path / "ran").exists()
