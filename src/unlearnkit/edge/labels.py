"""The class that a typed name, or the name of a folder, means."""

from collections.abc import Sequence

from unlearnkit._core.text import tidy
from unlearnkit.vision.data.images import class_indices


def called(classes: Sequence[str], name: str) -> list[int]:
    """The classes that a typed name can mean: by their name, their index, or one of their names.

    ImageNet's classes have several, as in "tabby, tabby cat".
    """

    def plain(text: str) -> str:
        return tidy(text.replace("_", " ")).casefold()

    exact = [index for index, each in enumerate(classes) if each == name]
    numbered = [int(name)] if name.isdecimal() and int(name) < len(classes) else []
    return (
        exact
        or numbered
        or [
            index
            for index, each in enumerate(classes)
            if plain(name) in map(plain, [each, *each.split(",")])
        ]
    )


def typed_label(classes: tuple[str, ...], name: str) -> int:
    """The one class that a typed name means."""
    found = called(classes, name)
    if len(found) > 1:
        choices = "; ".join(f"{index} ({classes[index]})" for index in found)
        raise ValueError(
            f"Several classes are called {name!r}. Give one of the indices: {choices}."
        )
    return (found or class_indices(classes, int(name) if name.isdecimal() else name))[0]
