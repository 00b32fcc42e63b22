"""Record what a release's README, pages and chapters show, which is all that it promises.

python tests/released/surface.py CHECKOUT > tests/released/surface.json
"""

import inspect
import json
import re
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import papermill


def parameters(function):
    """Each parameter as "name kind default". A default that has no stable spelling is "..."."""

    def spell(default):
        plain = isinstance(default, str | int | float | tuple | range | None)
        return "" if default is inspect.Parameter.empty else repr(default) if plain else "..."

    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [f"{each.name} {each.kind.name} {spell(each.default)}".strip() for each in found]


def flags():
    """Each command's arguments, with their defaults and whether they are required."""
    from unlearnkit.cli import _parser

    return {
        command: {
            (each.option_strings or [f"{place}:{each.dest}"])[-1]: [each.default, each.required]
            for place, each in enumerate(sorted(parser._actions, key=lambda a: a.option_strings))
        }
        for command, parser in _parser()._subparsers._group_actions[0].choices.items()
    }


def notebook_parameters(root):
    return {
        path.stem: {name: p["default"] for name, p in papermill.inspect_notebook(path).items()}
        for path in sorted((root / "notebooks").glob("*.ipynb"))
    }


def in_the_api(page):
    """The names of the API page's directives, with the members that each shows."""
    module = ""
    directives = re.findall(r"^\.\. (\w+):: ([\w.]+).*(\n +:members:.*)?", page, re.MULTILINE)
    for directive, name, members in directives:
        if directive == "currentmodule":
            module = name
            continue
        name = name if name.startswith("unlearnkit") else f"{module}.{name}"
        yield name
        if members:
            listed = re.findall(r"\w+", members)[1:] or documented(resolve_name(name))
            yield from (f"{name}.{member}" for member in listed)


def documented(owner):
    """The members that Sphinx lists: the public ones of its own that have a docstring."""
    for name in getattr(owner, "__all__", None) or vars(owner):
        member = getattr(owner, name)
        function = member.fget if isinstance(member, property) else member
        home = getattr(function, "__module__", "") or ""
        if name[0] != "_" and home.startswith(owner.__name__ if inspect.ismodule(owner) else "unl"):
            yield from [name] if function.__doc__ else []


def in_the_text(text):
    """The names that the text imports, and those that it reaches from them with dots."""
    homes = {"unlearnkit": "unlearnkit", "uk": "unlearnkit"}
    for module, imported in re.findall(r"from (unlearnkit[\w.]*) import ([\w, ]+)", text):
        homes |= {name: f"{module}.{name}" for name in re.findall(r"\w+", imported)}
    yield from homes.values()
    for first, rest in re.findall(r"(?<![\w./])(\w+)((?:\.[a-zA-Z]\w*)+)", text):
        if first in homes and exists(homes[first] + rest):
            yield homes[first] + rest


def find(name):
    """What a dotted name means. A dataclass's field counts, though it has no value."""
    owner, _, last = name.rpartition(".")
    fields = getattr(resolve_name(owner), "__dataclass_fields__", {}) if owner else {}
    return fields.get(last) or resolve_name(name)


def exists(name):
    try:
        find(name)
    except (AttributeError, ImportError):
        return False
    return True


def signature(name):
    value = find(name)
    ours = (getattr(value, "__module__", "") or "").startswith("unlearnkit")
    return parameters(value) if ours and callable(value) else None


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(root / "src"))
    assert Path(import_module("unlearnkit").__file__).is_relative_to(root)
    pages = {path: path.read_text("utf-8") for path in (root / "book").rglob("*.md")}
    for name in ("developing", "reading"):  # these two describe the code, and promise nothing
        del pages[root / "book" / "reference" / f"{name}.md"]
    text = "\n".join([(root / "README.md").read_text("utf-8"), *pages.values()])
    shown = {*in_the_api(pages[root / "book/reference/api.md"]), *in_the_text(text)}
    words = set(re.findall(r"--[\w-]+", text))
    words |= {f"--{each.split()[0]}".replace("_", "-") for each in signature("unlearnkit.cd.read")}
    surface = {
        "names": {name: signature(name) for name in sorted(shown)},
        "flags": {
            command: {flag: how for flag, how in own.items() if flag in words or ":" in flag}
            for command, own in flags().items()
        },
        "notebooks": notebook_parameters(root),
    }
    content = json.dumps(surface, indent=1, ensure_ascii=False)
    print(re.sub(r"\n {3,}(?=[^\n:]*$)|\n {2,}(?=\],?$)", "", content, flags=re.MULTILINE))
