import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import unlearnkit


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_the_core_imports_nothing_heavy():
    loaded = set(
        python(
            "import sys, unlearnkit.vision as v; v.pretrained(), v.forget; print(*sys.modules)"
        ).stdout.split()
    )
    assert "unlearnkit.vision.networks.storage" in loaded
    assert not loaded & {"pandas", "xgboost", "matplotlib", "sklearn", "IPython", "pooch"}
    assert not loaded & {"pyarrow", "transformers", "unlearnkit.cd"}


def test_lazy_names_are_all_there():
    code = (
        "import unlearnkit as u; u.vision.photos.write_pictures; u.cd.searching.search\n"
        "for p in (u, u.edge): assert all(n in dir(p) and getattr(p, n) for n in p.__all__)\n"
        "from unlearnkit import *; print(hif.__name__, hasattr(u, 'other'))"
    )
    assert python(code).stdout == "hif False\n"


def test_a_missing_extra_is_named():
    result = python("import sys; sys.modules['xgboost'] = None; import unlearnkit; unlearnkit.cd")
    assert "needs xgboost. Install the 'cd' extra: run pip install \".[cd]\"" in result.stderr


PACKAGE = Path(unlearnkit.__file__).parent
LEVELS = [
    ["_core"],
    ["methods"],
    ["experiments"],
    ["cd", "vision", "instances", "language"],
    ["edge"],
    ["plots", "cli"],
    ["chapter"],
]
LEVEL = {part: level for level, parts in enumerate(LEVELS) for part in parts}


def imports():
    """Each module with the modules of ours that it imports, inside functions too."""
    paths = {
        ".".join(p.relative_to(PACKAGE).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    del paths["__init__"], paths["__main__"]
    graph = {}
    for name, path in paths.items():
        graph[name] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                known = (".".join(parts[1:end]) for end in range(len(parts), 1, -1))
                if parts[0] == "unlearnkit" and (found := next(filter(paths.get, known), None)):
                    graph[name].add(found)
    return graph


def test_imports_point_one_way():
    graph = imports()
    assert "methods.hif" in graph["cd.methods"]
    tops = {(a.split(".")[0], b.split(".")[0]) for a in graph for b in graph[a]}
    assert {(a, b) for a, b in tops if a != b and LEVEL[a] <= LEVEL[b]} == set()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)  # a cycle raises


def test_the_reading_path_is_about_a_thousand_lines():
    page = (PACKAGE.parents[1] / "book" / "reference" / "reading.md").read_text("utf-8")
    files = re.findall(r"^\| \d+ \| `([\w/]+\.py)`", page, re.MULTILINE)
    assert {"methods/hif.py", "methods/clue.py"} <= set(files)
    assert 800 < sum((PACKAGE / file).read_text("utf-8").count("\n") for file in files) < 1150


def test_a_class_name_means_one_thing():
    """But for an experiment and an outcome, which a domain has its own of, and a released Split."""
    trees = [ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")]
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert {name for name in names if names.count(name) > 1} == {"Experiment", "Outcome", "Split"}


def test_the_core_holds_only_what_several_packages_use():
    graph = imports()
    for module in (name for name in graph if name.startswith("_core.")):
        assert len({name.split(".")[0] for name in graph if module in graph[name]}) > 1, module


def test_the_commands_load_no_numpy_before_they_limit_its_threads():
    code = "import sys, unlearnkit.edge.commands; print('numpy' in sys.modules)"
    assert python(code).stdout == "False\n"


BUDGETS = {
    ".": 890,
    "_core": 3_110,
    "cd": 41_050,
    "chapter": 3_850,
    "edge": 10_700,
    "experiments": 5_250,
    "instances": 9_650,
    "language": 7_690,
    "methods": 8_540,
    "plots": 5_050,
    "vision": 19_320,
}


@pytest.mark.parametrize("package", BUDGETS)
def test_a_package_keeps_to_its_budget(package):
    """Students read this code. Pay for new statements and expressions by merging old ones."""
    assert set(BUDGETS) == {".", *LEVEL} - {"cli"}
    files = PACKAGE.glob("*.py") if package == "." else (PACKAGE / package).rglob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    assert sum(isinstance(node, ast.stmt | ast.expr) for node in nodes) <= BUDGETS[package]
