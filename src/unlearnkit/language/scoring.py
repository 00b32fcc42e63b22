"""How likely a language model finds an answer. Logits are computed for its tokens alone."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unlearnkit._core.progress import progress
from unlearnkit.language.adapters import check_adapter
from unlearnkit.language.facts import Pair
from unlearnkit.language.reading import as_pairs
from unlearnkit.methods.copying import evaluating
from unlearnkit.methods.margins import margin

TOKENS = 2048  # in a pass that only reads the model
TODAY = datetime.now()  # some chat templates write the date, which must not change within a run
_DATE = re.compile(r"""strftime_now\(["'](.*?)["']\)""")  # how a template asks for it


class Text(NamedTuple):
    """A prompt and its answer as tokens, and the place of the answer's first."""

    tokens: list[int]
    start: int
    closing: int = 0
    """How many of the last tokens only end a chat model's turn."""

    @property
    def ban(self) -> list[int]:
        """What a filter bans: the answer's first token, after this prompt."""
        return self.tokens[: self.start + 1]


def rendered(tokenizer: Any, prompt: str, answer: str | None = None) -> str:
    """A prompt, and perhaps its answer, as the model meets them.

    A chat model has a template for that. For any other, one space goes between the two.
    """
    if tokenizer.chat_template:
        turns = [{"role": "user", "content": prompt}]
        if answer is not None:
            turns.append({"role": "assistant", "content": answer})
        template = _DATE.sub(
            lambda call: repr(TODAY.strftime(call[1])), tokenizer.get_chat_template()
        )
        text: str = tokenizer.apply_chat_template(
            turns, chat_template=template, tokenize=False, add_generation_prompt=answer is None
        )
        return text
    if answer is None:
        return prompt
    spaced = prompt[-1].isspace() or answer[0].isspace()
    return prompt + answer if spaced else f"{prompt} {answer}"


def tokenized(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    """The texts' tokens, after the mark for a beginning if the tokenizer adds one, and no other."""
    marks = tokenizer("", add_special_tokens=True)["input_ids"][:1]
    if marks != [tokenizer.bos_token_id] or tokenizer.chat_template:
        marks = []
    return [marks + each for each in tokenizer(texts, add_special_tokens=False)["input_ids"]]


def encode(model: Any, tokenizer: Any, pairs: Sequence[Pair]) -> list[Text]:
    """Each pair as one text. Its answer is all that follows the prompt's tokens."""
    heads = tokenized(tokenizer, [rendered(tokenizer, prompt) for prompt, _ in pairs])
    texts = tokenized(tokenizer, [rendered(tokenizer, *pair) for pair in pairs])
    closing = 0
    if tokenizer.chat_template:  # two answers share only the end of the turn
        one, other = tokenized(tokenizer, [rendered(tokenizer, "Yes?", each) for each in "ab"])
        closing = _shared(one[::-1], other[::-1])
    most, known, found = context(model), model.get_input_embeddings().num_embeddings, []
    for (prompt, _), head, tokens in zip(pairs, heads, texts, strict=True):
        start = _shared(head, tokens)  # a last space may join the answer's first token
        if len(tokens) > most:
            raise ValueError(
                f"The pair for {prompt!r:.50} has {len(tokens):,} tokens, and the model's context "
                f"has {most:,}. Shorten it, or divide it."
            )
        if not 0 < start < len(tokens) - closing or max(tokens) >= known:
            raise ValueError(
                f"The pair for {prompt!r:.50} has no tokens for its prompt or its answer, or has "
                "some that the model lacks. Give the model's own tokenizer."
            )
        found.append(Text(tokens, start, closing))
    return found


def context(model: Any) -> Any:
    """The most tokens that a text may have."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or torch.inf


def _shared(one: list[int], other: list[int]) -> int:
    """How many first tokens the two have in common."""
    count = min(len(one), len(other))
    while one[:count] != other[:count]:
        count -= 1
    return count


def batched(model: Any, texts: Sequence[Text]) -> tuple[dict[str, Any], Tensor, Tensor]:
    """A model's arguments, the places that predict an answer's token, and those tokens.

    Short texts are padded at the end. No earlier place can see that, so any token will do.
    """
    width = max(len(text.tokens) for text in texts)
    padded = [text.tokens + [0] * (width - len(text.tokens)) for text in texts]
    tokens = torch.tensor(padded, device=model.device)
    answers = [[text.start <= n < len(text.tokens) for n in range(1, width)] for text in texts]
    places = torch.tensor(answers, device=model.device)
    given = tokens[:, :-1]
    inputs = {"input_ids": given, "attention_mask": torch.ones_like(given), "use_cache": False}
    return inputs, places, tokens[:, 1:][places]


def answer_logits(model: Any, texts: Sequence[Text]) -> tuple[Tensor, Tensor, Tensor]:
    """For each token of the answers: the logits, the token, and the number of its text."""
    inputs, places, tokens = batched(model, texts)
    head = model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, hidden: hidden[0][places][None]):
        logits = model(**inputs).logits[0]
    return logits.float(), tokens, places.nonzero()[:, 0]


def losses(model: Any, texts: Sequence[Text]) -> tuple[Tensor, Tensor]:
    """Each answer's summed negative log-likelihood, and its number of tokens."""
    logits, tokens, owner = answer_logits(model, texts)
    each = nn.functional.cross_entropy(logits, tokens, reduction="none")
    return each.new_zeros(len(texts)).index_add(0, owner, each), owner.bincount()


class Scores(NamedTuple):
    """How well a model knows some answers. Each field has a number for each."""

    loss: Tensor
    """The summed negative log-likelihood."""
    length: Tensor
    given: Tensor
    """Whether the model would give the answer."""
    missed: Tensor
    """How many of its tokens are not the model's likeliest, after the true ones before them."""
    margin: Tensor
    """The mean of its tokens' margins."""


def scores(model: Any, texts: Sequence[Text], bans: bool = True) -> Scores:
    """Score any number of texts.

    The model would give an answer if it misses no token, whether or not it then ends its turn. With
    ``bans``, the answer must also be allowed by its ``generation_config``.
    """
    size, parts = max(1, TOKENS // max(len(text.tokens) for text in texts)), []
    with evaluating(model), torch.no_grad():
        for first in progress(range(0, len(texts), size), "Scoring"):
            some = texts[first : first + size]
            logits, tokens, owner = answer_logits(model, some)
            each = nn.functional.cross_entropy(logits, tokens, reduction="none")
            later = owner.bincount().cumsum(0)[owner] - torch.arange(1, len(owner) + 1).to(owner)
            missed = ((logits.argmax(dim=1) != tokens) & (later >= some[0].closing)).float()
            summed = each, torch.ones_like(each), missed, margin(logits, tokens).clamp(-1e9, 1e9)
            parts.append(torch.stack([owner.bincount(values) for values in summed]).cpu())
    total, length, missed, margins = torch.cat(parts, dim=1)
    if total.isnan().any():
        raise FloatingPointError("The model predicts NaN. Lower learning_rate.")
    banned = model.generation_config.bad_words_ids if bans else None
    allowed = torch.tensor([text.ban not in (banned or ()) for text in texts])
    return Scores(total, length, (missed == 0) & allowed, missed, margins / length)


def answer_losses(model: Any, tokenizer: Any, pairs: Any) -> Tensor:
    """For each pair, the negative log-likelihood of its answer, summed over the tokens."""
    return scores(model, encode(model, tokenizer, as_pairs(pairs, "pairs"))).loss


def check_causal(model: Any, tokenizer: Any) -> None:
    """Raise unless the model predicts each token from those before it, and from no later one."""
    remedy = "Load a causal model, with language.load or transformers' AutoModelForCausalLM."
    head = getattr(model, "get_output_embeddings", lambda: None)()
    if head is None or getattr(model.config, "is_encoder_decoder", False):
        raise TypeError(f"A {type(model).__name__} is no causal language model. {remedy}")
    if not hasattr(tokenizer, "bos_token"):
        raise TypeError(f"tokenizer must be the model's own; got a {type(tokenizer).__name__}.")
    check_adapter(model)
    tokens = torch.tensor([[1, 2, 3], [1, 2, 2]], device=model.device)
    with evaluating(model), torch.no_grad():
        logits = [
            model(row[None], attention_mask=torch.ones_like(row[None])).logits for row in tokens
        ]
    if not torch.allclose(logits[0][:, :2], logits[1][:, :2], 1e-5, 1e-6, equal_nan=True):
        raise TypeError(
            f"A {type(model).__name__} looks at later tokens: it is not causal. {remedy}"
        )
