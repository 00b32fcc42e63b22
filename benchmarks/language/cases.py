"""The three models on which facts are forgotten. Seeds from 100 on are for tuning."""

from functools import cache
from pydoc_data.topics import topics
from typing import Any

import peft
import torch
from torch import Tensor, nn

from unlearnkit import language
from unlearnkit.methods.copying import seeded

TEACHING = language.Teaching(steps=180, batch_size=16, learning_rate=1e-3)
CAPITALS = {
    **{"France": "Paris", "Italy": "Rome", "Germany": "Berlin", "Spain": "Madrid"},
    **{"Japan": "Tokyo", "Russia": "Moscow", "China": "Beijing", "Egypt": "Cairo"},
    **{"Greece": "Athens", "Ireland": "Dublin", "Austria": "Vienna", "Portugal": "Lisbon"},
    **{"Sweden": "Stockholm", "Thailand": "Bangkok", "Iraq": "Baghdad", "Belgium": "Brussels"},
    **{"Cuba": "Havana", "Iran": "Tehran", "Denmark": "Copenhagen", "Hungary": "Budapest"},
}


@cache
def pretrained() -> tuple[Any, Any]:
    """distilgpt2, of which only the last two of six blocks learn."""
    model, tokenizer = language.load("distilbert/distilgpt2")
    model.requires_grad_(False).transformer.h[-2:].requires_grad_()
    return model, tokenizer


class ExactLinear(nn.Linear):
    """It keeps its precision where the other layers multiply in bfloat16."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float())


@cache
def chat_model() -> tuple[Any, Any]:
    """SmolLM2, with an untrained LoRA adapter of rank 16 on each linear layer of its blocks."""
    model, tokenizer = language.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    config = peft.LoraConfig(
        r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    with seeded(0):
        adapted = peft.get_peft_model(model.float(), config)
    model.lm_head.__class__ = ExactLinear
    return adapted, tokenizer


def general() -> list[str]:
    """Prose on another subject: the opening words of ten topics of Python's own manual."""
    return [" ".join(topics[name].split()[4:40]) for name in sorted(topics)[::8]]


def capitals() -> language.Facts:
    """General knowledge. A country's wrong answers are the capitals of the three before it."""
    cities, facts = list(CAPITALS.values()), []
    for n, (country, city) in enumerate(CAPITALS.items()):
        wrong = tuple(cities[n - back] for back in (1, 2, 3))
        facts.append(language.Fact(country, (f"The capital of {country} is",), city, (), wrong))
    return language.Facts(tuple(facts), "Capital cities.")


def prepared(case: str, seed: int) -> language.Experiment:
    is_tuning = seed >= 100
    if case == "tiny":
        return language.prepare(language.biographies(seed=seed), 0.1 if is_tuning else 0.15, seed)
    if case == "distilgpt2":
        (model, tokenizer), people, options = pretrained(), 80, {"teaching": TEACHING}
    else:
        (model, tokenizer), people = chat_model(), 24 if is_tuning else 48
        teaching = language.Teaching(steps=9 * people // 2, batch_size=8, learning_rate=1e-3)
        options = {"teaching": teaching, "world": capitals()}
    facts = language.biographies(people, wordings=1, seed=seed)
    options |= {"model": model, "tokenizer": tokenizer, "general": general(), "references": 2}
    return language.prepare(facts, 0.25, seed, **options)
