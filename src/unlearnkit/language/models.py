"""Get a language model, teach it, and ask it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor

from unlearnkit._core.checks import Count, Positive, check_fields, validated
from unlearnkit._core.progress import progress
from unlearnkit.language.adapters import editing
from unlearnkit.language.facts import Facts
from unlearnkit.language.reading import as_pairs
from unlearnkit.language.scoring import (
    TOKENS,
    Text,
    check_causal,
    context,
    encode,
    losses,
    rendered,
    tokenized,
)
from unlearnkit.methods.copying import evaluating, seeded, single_precision, trainable
from unlearnkit.methods.descent import descend, endless_batches


@dataclass(frozen=True, kw_only=True)
class Teaching:
    """How a model learns pairs: by Adam, on the answers' tokens, without dropout.

    The defaults suit :func:`tiny` and the default :func:`biographies`.
    """

    steps: Count = 600
    batch_size: Count = 64
    learning_rate: Positive = 0.004

    def __post_init__(self) -> None:
        check_fields(self)


def load(source: str | Path) -> tuple[Any, Any]:
    """A causal model and its tokenizer, from a folder or the Hub. Its own code is never run."""
    causal: Any = transformers.AutoModelForCausalLM
    try:
        with seeded(0):
            model, loaded = causal.from_pretrained(
                source, trust_remote_code=False, weights_only=True, output_loading_info=True
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # its errors share no narrower class
        cause = str(error).strip().partition("\n")[0][:300]
        raise ValueError(
            f"Cannot open {source} as a causal language model: {cause} Check the name. A model "
            "that needs code of its own cannot be used."
        ) from None
    if missing := sorted(loaded["missing_keys"]):
        raise ValueError(f"{source} has no weights for {missing[0]}. Give a causal language model.")
    check_causal(model, tokenizer)
    return model, tokenizer


def tiny(facts: Facts, seed: int = 0) -> tuple[Any, Any]:
    """An untrained GPT-2 of two blocks, and a tokenizer with a token for each word of the facts."""
    splitter = pre_tokenizers.Whitespace()
    texts = [t for f in facts for t in (*f.prompts, *f.held_out, f.answer, f.paraphrase, *f.wrong)]
    split = [[word for word, _ in splitter.pre_tokenize_str(text)] for text in set(texts)]
    words = ["[?]", *sorted({word for each in split for word in each})]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="[?]"))
    core.pre_tokenizer = splitter
    config = transformers.GPT2Config(
        vocab_size=len(words),
        n_positions=2 * max(map(len, split)) + 8,
        n_embd=48,
        n_layer=2,
        n_head=4,
        activation_function="relu",
        initializer_range=0.1,
        bos_token_id=None,
        eos_token_id=None,
    )
    with seeded(seed):
        model = transformers.GPT2LMHeadModel(config).eval()
    return model, transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="[?]")


def teach(
    model: Any, tokenizer: Any, pairs: Any, teaching: Teaching | None = None, *, seed: int = 0
) -> Any:
    """A copy of a model that has been trained on some pairs, or on :class:`Facts`."""
    check_causal(model, tokenizer)
    texts = encode(model, tokenizer, as_pairs(pairs, "pairs"))
    with editing(model, seed) as student, single_precision(student):
        fit(student, texts, teaching or Teaching(), seed)
    return student


def fit(model: Any, texts: Sequence[Text], how: Teaching, seed: int) -> None:
    """Train a model in place."""
    batches = endless_batches(len(texts), how.batch_size, seed)

    def loss() -> Tensor:
        return per_token(*losses(model, picked(texts, next(batches))))

    minimise(model, loss, how.steps, how.learning_rate)


def picked(texts: Sequence[Any], rows: Tensor) -> list[Any]:
    """The texts in these rows."""
    return [texts[row] for row in rows.tolist()]


def per_token(total: Tensor, length: Tensor) -> Tensor:
    """The usual training loss: the mean over all the answers' tokens."""
    return total.sum() / length.sum()


def minimise(part: Any, loss: Callable[[], Tensor], steps: int, learning_rate: float) -> None:
    """Move the trainable weights of a model, or of a part of one, down a loss."""
    descend(list(trainable(part).values()), loss, steps, learning_rate, clip=1.0)


@validated
def reply(model: Any, tokenizer: Any, prompt: str, tokens: Count = 1) -> str:
    """The model's own words after a prompt: its likeliest token, so many times."""
    return replies(model, tokenizer, [prompt], tokens)[0]


def replies(model: Any, tokenizer: Any, prompts: Sequence[str], tokens: int) -> list[str]:
    """The :func:`reply` to each prompt. Those of one length go together, and need no padding."""
    texts = tokenized(tokenizer, [rendered(tokenizer, each) for each in prompts])
    said: dict[int, str] = {}
    for length in progress(set(map(len, texts)), "Replying"):
        rows = torch.tensor([row for row, text in enumerate(texts) if len(text) == length])
        for part in rows.split(max(1, TOKENS // (length + tokens))):
            given = torch.tensor(picked(texts, part), device=model.device)
            with evaluating(model):
                made = model.generate(
                    given,
                    attention_mask=torch.ones_like(given),
                    max_new_tokens=min(tokens, context(model) - length),
                    do_sample=False,
                    pad_token_id=tokenizer.eos_token_id or 0,
                )
            words = tokenizer.batch_decode(made[:, length:], skip_special_tokens=True)
            said |= dict(zip(part.tolist(), words, strict=True))
    return [said[row].strip() for row in range(len(texts))]
