"""Adapters, chat models and nested configurations, and what a request that fails must say."""

import copy
import warnings

import peft
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from unlearnkit import NotForgottenWarning, language
from unlearnkit.language.scoring import encode, scores

FACTS = language.biographies(6, wordings=1)
FORGET, RETAIN = FACTS.about(FACTS.people[:1]), FACTS.about(FACTS.people[1:])
BASE, TOKENIZER = language.tiny(FACTS)
AGAIN = {"steps": 70, "batch_size": 32, "learning_rate": 0.008}
LORA = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", fan_in_fan_out=True)
pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")


def recall(model, facts):
    right = [language.reply(model, TOKENIZER, prompt) == answer for prompt, answer in facts.pairs]
    return sum(right) / len(right)


def forget(model, method, **settings):
    return language.forget(model, TOKENIZER, FORGET, RETAIN, method, **settings)


def taught(base):
    model = language.teach(base, TOKENIZER, FACTS, language.Teaching(**AGAIN))
    assert recall(model, FACTS) == 1
    return model


@pytest.fixture(scope="module")
def model():
    return taught(BASE)


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("adapter")
    taught(peft.get_peft_model(copy.deepcopy(BASE), copy.deepcopy(LORA))).save_pretrained(folder)
    return folder


def wrapped(folder):
    return peft.PeftModel.from_pretrained(copy.deepcopy(BASE), folder)


def injected(folder):
    model = copy.deepcopy(BASE)
    model.load_adapter(str(folder))
    return model


def thawed(folder):
    return wrapped(folder).requires_grad_()


@pytest.mark.parametrize("load", [wrapped, injected, thawed])
@pytest.mark.parametrize("method", ["retrain", *language.METHODS[:-1]])
def test_what_is_saved_of_an_adapter_is_what_was_edited(adapter, load, method, tmp_path):
    settings = {"alpha": 1.0} if method == "hif" else {"steps": 4, "learning_rate": 0.003}
    old = load(adapter)
    new = forget(old, method, base=BASE if method in ("retrain", "scratch") else None, **settings)
    new.save_pretrained(tmp_path)
    before, edited, saved = (
        language.answer_losses(each, TOKENIZER, FORGET) for each in (old, new, load(tmp_path))
    )
    assert edited.sum() > before.sum()
    torch.testing.assert_close(saved, edited)


def test_retraining_an_adapter_owes_nothing_to_the_old_one(adapter):
    one, other = wrapped(adapter), wrapped(adapter)
    for name, weight in other.named_parameters():
        if "lora" in name:
            weight.data *= 2
    one, other = (forget(each, "retrain", base=BASE, **AGAIN) for each in (one, other))
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)
    assert (recall(one, FORGET) <= 0.25, recall(one, RETAIN)) == (True, 1)


def test_adapters_that_cannot_be_served_are_refused_by_name(adapter):
    two, merged = wrapped(adapter), wrapped(adapter)
    two.load_adapter(adapter, "second")
    merged.merge_adapter()
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    prompted = peft.get_peft_model(copy.deepcopy(BASE), config)
    for each, method in ((two, "npo"), (merged, "npo"), (prompted, "ga"), (two.unload(), None)):
        with pytest.raises(ValueError, match="adapter" if method else "no default"):
            forget(each, method)
    with pytest.raises(ValueError, match=r"adapter.*filter"):
        forget(wrapped(adapter), "filter")
    plain = wrapped(adapter).merge_and_unload()
    assert recall(forget(plain, "filter"), FORGET) == 0


def test_an_experiment_on_an_adapter_has_its_controls():
    base = peft.get_peft_model(copy.deepcopy(BASE), copy.deepcopy(LORA))
    how = language.Teaching(**AGAIN)
    run = language.prepare(FACTS, FACTS.people[:1], model=base, tokenizer=TOKENIZER, teaching=how)
    recalled = run.compare([])["recall"]
    assert (recalled["original"], recalled["filter"], recalled["scratch"] <= 25) == (100, 0, True)


def test_rmu_edits_the_text_part_of_a_nested_configuration():
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    text = {"vocab_size": 200, "num_hidden_layers": 2, "num_key_value_heads": 1, "head_dim": 8}
    vision = {"num_hidden_layers": 6, "image_size": 8, "patch_size": 4}  # the larger part
    config = transformers.Gemma3Config(
        text_config=sizes | text, vision_config=sizes | vision, mm_tokens_per_image=4
    )
    old = transformers.Gemma3ForConditionalGeneration(config)
    new = forget(old, "rmu", learning_rate=0.01, steps=2).state_dict()
    changed = [name for name, value in old.state_dict().items() if not value.equal(new[name])]
    assert {name.partition(".layers.0.")[0] for name in changed} == {"model.language_model"}


@pytest.mark.parametrize("method", ["npo", "noise-repair", "retrain"])
def test_with_no_settings_the_answers_go_and_the_others_stay(model, method):
    with warnings.catch_warnings(action="error"):
        new = forget(model, method, base=BASE if method == "retrain" else None)
    assert recall(new, FORGET) <= (0 if method == "npo" else 0.25)
    assert recall(new, RETAIN) >= 0.9


def test_a_request_that_cannot_be_met_raises_with_each_try(model):
    prompt, answer = RETAIN.pairs[0]
    same_tokens = [(prompt, f"{answer} ")], [(f"{prompt}\t{answer}", "dog"), *RETAIN.pairs[1:]]
    frozen = copy.deepcopy(model).requires_grad_(False)
    frozen.transformer.ln_f.bias.requires_grad_()
    with pytest.raises(ValueError, match=r"(?s)could not forget.*1e-05.*100%.*0\.01.*retained"):
        language.forget(frozen, TOKENIZER, *same_tokens, "npo")


def test_own_settings_that_fail_are_told_with_both_figures(model):
    with pytest.warns(NotForgottenWarning, match=r"knows 100% .* kept 100%"):
        forget(model, "npo", steps=1)
    with pytest.warns(NotForgottenWarning, match=r"knows 0% .* kept \d?\d%"):
        forget(model, "noise-repair", steps=1, noise=1.0)
    with pytest.warns(NotForgottenWarning, match="knows 100%"):
        forget(model, lambda model, forget, retain: model)


def test_a_base_that_gives_the_answers_is_refused(model):
    further = language.teach(model, TOKENIZER, RETAIN, language.Teaching(steps=1))
    for base in (model, further, forget(further, "filter")):
        with pytest.raises(ValueError, match=r"base (has the model's own|already gives 4 of)"):
            forget(model, "retrain", base=base)


def test_no_later_method_ships_the_filters_list(model):
    other = RETAIN.about(RETAIN.people[0])
    filtered = language.forget(forget(model, "filter"), TOKENIZER, other, FORGET, "filter")

    def listed(edited):
        return {TOKENIZER.decode(each) for each in edited.generation_config.bad_words_ids or ()}

    assert len(listed(filtered)) == 8
    assert listed(forget(filtered, "retrain", base=BASE, **AGAIN)) == set()
    assert listed(forget(filtered, "npo", steps=1)) == {" ".join(pair) for pair in other.pairs}


CHAT = [("Pet of Tava?", "goat"), ("Pet of Miro?", "duck")]


@pytest.fixture(scope="module")
def chat():
    """A taught model, and a tokenizer with a token for each byte and a chat template."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<user>", "<assistant>", "<end>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")
    tokenizer.chat_template = (
        "{% for turn in messages %}<{{ turn.role }}>{{ turn.content }}<end>\n{{ '' }}{% endfor %}"
        "{% if add_generation_prompt %}<assistant>{% endif %}"
    )
    ends = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    config = transformers.GPT2Config(vocab_size=259, n_embd=32, n_layer=1, n_head=2, **ends)
    torch.manual_seed(0)
    how = language.Teaching(steps=100, batch_size=2, learning_rate=0.01)
    return language.teach(
        transformers.GPT2LMHeadModel(config).eval(), tokenizer, CHAT, how
    ), tokenizer


def test_a_chat_model_learns_its_templates_tokens_and_ends_its_turn(chat):
    model, tokenizer = chat
    turns = [{"role": "user", "content": CHAT[0][0]}, {"role": "assistant", "content": "goat"}]
    (text,) = encode(model, tokenizer, CHAT[:1])
    assert text.tokens == tokenizer.apply_chat_template(turns)["input_ids"]
    assert (tokenizer.decode(text.tokens[text.start :]), text.closing) == ("goat<end>\n", 2)
    assert [language.reply(model, tokenizer, prompt, 20) for prompt, _ in CHAT] == ["goat", "duck"]


def test_an_answer_is_given_whether_or_not_the_turn_ends_there(chat):
    model, tokenizer = chat
    texts = encode(model, tokenizer, [(CHAT[0][0], each) for each in ("goat", "go", "goal")])
    assert scores(model, texts)[2].tolist() == [True, True, False]
