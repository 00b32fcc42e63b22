"""The chapters as files: their pairs, their outputs, their parameters and their reruns."""

import copy
import inspect
import json
import pkgutil
import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import jupytext
import nbformat
import pandas as pd
import papermill
import pytest
from PIL import Image

from unlearnkit import cd, vision
from unlearnkit.cd.methods import SETTINGS
from unlearnkit.methods.hif import ALPHA, BETA, STRENGTH

ROOT = Path(__file__).resolve().parents[1]
CHAPTERS = re.findall(r"file: notebooks/(\w+)", (ROOT / "_toc.yml").read_text())
MADE_UP = {"your_data": "a made-up gradebook", "language": "made-up people"}
each_chapter = pytest.mark.parametrize("name", CHAPTERS)


def path(name):
    return ROOT / "notebooks" / f"{name}.ipynb"


def text(relative):
    return (ROOT / relative).read_text("utf-8")


def notebook(name):
    return nbformat.read(path(name), 4)


def content(book):
    return [
        (cell.cell_type, cell.source, cell.metadata.get("tags", []), cell.metadata.get("mystnb"))
        for cell in book.cells
    ]


def tagged(book, tag):
    return [cell for cell in book.cells if tag in cell.metadata.get("tags", [])]


def claims_hold(book):
    """Whether there are checked cells, and each printed a "yes" for each of its claims."""
    cells = tagged(book, "nbval-check-output")
    return bool(cells) and all(
        [line[:3] for output in cell.outputs for line in output.get("text", "").splitlines()]
        == ["yes"] * max(1, cell.source.count("run.claim("))
        for cell in cells
    )


def test_each_chapter_has_both_files_and_is_in_the_contents():
    assert {p.stem for p in (ROOT / "notebooks").glob("*.ipynb")} == set(CHAPTERS)
    assert {p.stem for p in (ROOT / "book").glob("*.md")} == {"index", *CHAPTERS}


@each_chapter
def test_the_pair_has_not_drifted(name):
    assert content(notebook(name)) == content(jupytext.read(ROOT / "book" / f"{name}.md")), (
        f"Run: make notebooks ONLY={name}"
    )


@each_chapter
def test_each_checked_cell_has_its_output(name):
    assert claims_hold(notebook(name))


@pytest.mark.parametrize(
    "damage",
    [
        lambda cell: cell.update(source=f"{cell.source} "),
        lambda cell: cell.update(cell_type="raw"),
        lambda cell: cell.metadata.update(tags=[]),
    ],
)
def test_drift_would_be_caught(damage):
    book = notebook("hif")
    drifted = copy.deepcopy(book)
    damage(tagged(drifted, "nbval-check-output")[0])
    assert content(drifted) != content(book)


@pytest.mark.parametrize("outputs", [[], [{"text": "NO   Our loop agrees with the library.\n"}]])
def test_a_missing_or_false_claim_would_be_caught(outputs):
    book = notebook("hif")
    tagged(book, "nbval-check-output")[0]["outputs"] = outputs
    assert not claims_hold(book)


@each_chapter
def test_committed_outputs_are_a_clean_run_on_real_data(name):
    book = notebook(name)
    code = [cell for cell in book.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    data = MADE_UP.get(name, "real (exam data|images)")
    assert re.search(f"This page ran on {data}", str(code[1].outputs))
    assert "papermill" not in book.metadata
    for cell in code:
        assert cell.metadata.keys() <= {"tags", "mystnb"}
        for output in cell.outputs:
            assert output.output_type != "error"
            assert output.get("name") != "stderr"
            if "image/png" in output.get("data", {}):
                assert cell.metadata.mystnb.image.alt
                assert cell.metadata.mystnb.figure.caption


@each_chapter
def test_each_parameter_is_explained_checked_and_documented(name):
    (cell,) = tagged(notebook(name), "parameters")
    declared = [line.partition(":")[0] for line in cell.source.splitlines()]
    found = papermill.inspect_notebook(path(name))
    assert list(found) == declared
    assert all(each["help"] and each["inferred_type_name"] != "None" for each in found.values())

    setup = [cell for cell in notebook(name).cells if cell.cell_type == "code"][1].source
    assert all(re.search(rf'\b{p}={p}\b|"{p}": {p}\b', setup) for p in declared)

    whose = rf"Each of them|Each but (?![^|]*`{name}\.)[^|]+|`{name}\.ipynb`"
    rows = re.findall(rf"^\| (?:{whose}) \|(.*)", text("book/reference/rerunning.md"), re.M)
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == set(declared)


def test_a_rerun_from_another_folder_uses_its_parameters(tmp_path):
    given = {"dataset": "simulated", "ratio": 0.1, "strength": 0, "output_dir": "my results"}
    papermill.execute_notebook(path("hif"), tmp_path / "out.ipynb", given, cwd=tmp_path)
    table = pd.read_csv(tmp_path / "my results" / "hif-comparison.csv", index_col="model")
    expected = cd.study(cd.load("simulated"), ratio=0.1)
    assert table.auc["hif"] == table.auc["original"] == pytest.approx(expected.auc["original"])
    assert json.loads(table["parameters"]["hif"])["ratio"] == 0.1
    assert (tmp_path / "my results" / "hif-profiles.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("given", "message"),
    [({"ration": 0.1}, "Did you mean 'ratio'"), ({"beta": "high"}, "a number from 0 to 1")],
)
def test_a_bad_parameter_stops_the_run_in_its_first_cells(tmp_path, given, message):
    with pytest.raises(papermill.PapermillExecutionError, match=message) as failure:
        papermill.execute_notebook(path("hif"), tmp_path / "out.ipynb", given, cwd=tmp_path)
    assert failure.value.exec_count == 3  # after the defaults, and papermill's own cell
    assert not (tmp_path / "outputs").exists()


def test_the_defaults_are_the_tuned_ones():
    tuning = pd.read_csv(ROOT / "book/results/tuning.csv", index_col="β")
    assert tuning["Cost"].idxmin() == BETA
    for beta in (0, BETA):
        assert tuning.loc[beta, ["Best α", "Best λ"]].tolist() == [ALPHA, STRENGTH]
    chapter = papermill.inspect_notebook(path("hif"))
    defaults = [float(chapter[name]["default"]) for name in ("alpha", "strength", "beta")]
    assert defaults == [ALPHA, STRENGTH, BETA]


def test_the_baselines_defaults_are_the_tuned_ones():
    tuned = pd.read_csv(ROOT / "book/results/tuning-baselines.csv", index_col="Method")["Settings"]
    assert set(tuned.index) == set(cd.GRIDS) - {"fim", "hif"}
    for method, spelled in tuned.items():
        assert SETTINGS[method] == json.loads(spelled.strip("`"))


def test_the_clue_chapter_reruns_on_a_folder_of_pictures(tmp_path, digits):
    for number, (pixels, label) in enumerate(
        zip(digits.test.pixels, digits.test.labels, strict=True)
    ):
        if label < 3:
            folder = tmp_path / "photos" / ["<b>", "$x^$", "=1+1"][label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[0].numpy()).save(folder / f"{number}.png")
    given = {"dataset": "photos", "image_size": 8, "forget_class": "=1+1", "recipe": "text"}
    given |= {"methods": "sfu", "forget_size": 5}
    papermill.execute_notebook(path("clue"), tmp_path / "out.ipynb", given, cwd=tmp_path)
    table = pd.read_csv(tmp_path / "outputs" / "clue-comparison.csv", index_col="method")
    assert list(table.index) == ["original", "retrain", "clue-text", "sfu", "drift", "mask"]
    assert table["UA ↓"][["original", "retrain"]].tolist() == [100, 0]
    assert set(table["data"]) == {"photos"}


@pytest.fixture
def small_data(monkeypatch, digits):
    """Whichever data set an example loads, it gets a small one."""
    half = replace(digits, train=digits.train.sample(len(digits.train) // 2))
    monkeypatch.setattr(vision, "load", lambda name: half)
    monkeypatch.setattr(cd, "load", lambda name: cd.simulate(students=400, items=12))


EMBEDDED = {
    '"bird"': "2",
    'vision.pretrained("resnet20-cifar10")': "vision.train(data)",
}


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "book/index.md",
        *(f"book/reference/{name}.md" for name in ("api", "results", "your-model")),
    ],
)
def test_the_examples_run(page, small_data, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text(page), re.DOTALL):
        for real, embedded in EMBEDDED.items():
            example = example.replace(real, embedded)
        exec(example, {})
    assert re.search(r"0\.\d{4}", capsys.readouterr().out)


@pytest.mark.parametrize(
    "package",
    [
        "",
        ".experiments",
        ".cd",
        ".vision",
        ".instances",
        ".language",
        ".edge",
        ".plots",
        ".chapter",
    ],
)
def test_the_api_page_has_each_public_name(package):
    documented, current = [], ""
    for kind, name in re.findall(r"^\.\. (\w+):: ([\w.]+)", text("book/reference/api.md"), re.M):
        if kind == "currentmodule":
            current = name
        elif kind == "automodule":
            module = import_module(name)
            documented += [module, *(getattr(module, n) for n in getattr(module, "__all__", ()))]
        else:
            place = name if name.startswith("unlearnkit.") else f"{current}:{name}"
            documented.append(pkgutil.resolve_name(place))
    module, known = import_module(f"unlearnkit{package}"), set(map(id, documented))
    public = {name: getattr(module, name) for name in module.__all__}
    things = {name: each for name, each in public.items() if not inspect.ismodule(each)}
    assert [name for name, each in things.items() if id(each) not in known] == []


OWN_METHOD = [  # what each example prints, and the most lines that it may take
    (r"(?s)repair +[\d.]+ ± .*original +leak.*retrain +pass", 20),
    ("erase +0", 14),
    (r"clue-dependable +\d", 14),
    (r'"share": 1} +0\.000 ± 0\.000', 30),
]


@pytest.mark.parametrize("number", range(len(OWN_METHOD)))
def test_the_page_on_your_own_method_runs(number, small_data, capsys):
    examples = re.findall(r"```python\n(.*?)```", text("book/pages/own_method.md"), re.DOTALL)
    assert len(examples) == len(OWN_METHOD)
    example, (expected, lines) = examples[number], OWN_METHOD[number]
    assert len(example.splitlines()) <= lines
    exec(example, {})
    assert re.search(expected, capsys.readouterr().out)


@pytest.mark.parametrize("page", ["reading", "developing"])
def test_each_path_on_the_pages_about_the_code_exists(page):
    paths = re.findall(r"`([\w./]+(?:/|\.pyi?|\.yml|\.json))`", text(f"book/reference/{page}.md"))
    known = [
        f"/{each.relative_to(ROOT).as_posix()}"
        for folder in (".github", "benchmarks", "book", "notebooks", "scripts", "src", "tests")
        for each in (ROOT / folder, *(ROOT / folder).rglob("*"))
    ] + [f"/{each.name}" for each in ROOT.iterdir()]
    assert paths
    assert [p for p in paths if not any(k.endswith(f"/{p.rstrip('/')}") for k in known)] == []
