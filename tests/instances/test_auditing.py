"""Audits of models that this library did not make, in the forms in which users bring them."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from unlearnkit import experiments, instances, plots
from unlearnkit.instances import Examples

WORDS = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])
ORDER = np.random.default_rng(0).permutation(1797)[:800]
X, Y = (part[ORDER] for part in load_digits(return_X_y=True))


def sets(x=X, y=Y, cuts=(100, 500)):
    return [Examples(x, y).take(rows) for rows in np.split(np.arange(len(y)), cuts)]


FORGET, RETAIN, UNSEEN = sets()


def fit(x, y, seed, **settings):
    return ExtraTreesClassifier(15, random_state=seed, **settings).fit(x, y)


def never(x, y, seed):
    raise AssertionError("Training has started.")


@pytest.fixture(scope="module")
def old():
    return fit(X[:500], Y[:500], 1)


@pytest.fixture(scope="module")
def new():
    return fit(*RETAIN, 2)


def audit(models, parts=(FORGET, RETAIN, UNSEEN), train=fit, **options):
    return instances.audit(models, *parts, train=train, **options)


def test_honest_models_pass_and_no_impostor_does(old, new):
    table = audit(
        {
            "honest": new,
            "other settings": fit(*RETAIN, 3, min_samples_leaf=2, max_features=0.5),
            "untouched": old,
            "flattened": lambda x: (old.predict_proba(x) + 1e-9) ** 1e-3,
            "half": fit(X[50:500], Y[50:500], 4),
            "labels": old.predict,
            "wrecked": lambda x: np.full((len(x), 10), 0.1),
        }
    )
    verdicts = table["verdict"]
    assert verdicts["honest"] == "pass"
    assert verdicts["other settings"] != "leak"
    assert set(verdicts[["untouched", "flattened", "half"]]) == {"leak"}
    assert verdicts["labels"] != "pass"
    assert table["reason"]["wrecked"].startswith("damaged: test_acc. Ask for")
    assert table["low"]["honest"] < 0 < table["high"]["honest"] < table["low"]["untouched"]
    assert table["lift"]["honest"] < table["lift"]["half"] < table["lift"]["untouched"]
    assert min(table["suspects"]["half"]) >= 50
    assert table["test_acc"]["honest"] == pytest.approx(100 * new.score(*UNSEEN))
    names = [each.get_text() for each in plots.lifts(table).axes[0].get_yticklabels()]
    assert names[:3:2] == ["honest: pass", "untouched: leak"]


def test_each_form_of_one_models_scores_gives_the_same_audit(old):
    def logits(x):
        return torch.tensor(old.predict_proba(np.asarray(x))).log().clamp(min=-1e4)

    class Network(torch.nn.Module):
        forward = staticmethod(logits)

    forms = {
        "model": old,
        "function": old.predict_proba,
        "table": lambda x: pd.DataFrame(old.predict_proba(x)).iloc[:, ::-1].rename(columns=int),
        "dicts": lambda x: [dict(enumerate(row)) for row in old.predict_proba(x)],
        "logits": logits,
        "module": Network(),
    }
    table = audit(forms, references=4)
    assert table["test_acc"].nunique() == 1
    assert table["lift"].tolist() == pytest.approx([table["lift"]["model"]] * len(forms), rel=0.1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_session_and_our_own_loop_serve_too(tmp_path):
    import onnxruntime

    loop = instances.Loop(training=instances.Training(steps=60, learning_rate=0.03))
    parts = sets((X / 16).astype("float32"))
    model = loop(*parts[1], 0)
    shapes = {"dynamic_axes": {"x": {0: "rows"}}, "input_names": ["x"], "dynamo": False}
    torch.onnx.export(model, (torch.zeros(2, 64),), tmp_path / "m.onnx", **shapes)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    models = {"torch": model, "onnx": lambda x: session.run(None, {"x": x})[0]}
    lifts = audit(models, parts, loop, references=4)["lift"]
    assert lifts["onnx"] == pytest.approx(lifts["torch"], abs=1e-3)


def test_a_tables_columns_words_and_index_stay_as_given():
    x = pd.DataFrame(X, [f"row {n}" for n in ORDER]).add_prefix("p").assign(ink="blue")
    x.iloc[::7, 3] = np.nan
    parts, seen = sets(x, pd.Series(WORDS[Y], x.index)), []

    def own(table, words, seed):
        seen.append((table.dtypes.equals(x.dtypes), words.index.equals(table.index), set(words)))
        model = fit(table.drop(columns="ink").fillna(0), pd.Index(WORDS).get_indexer(words), seed)
        return lambda new: model.predict_proba(new.drop(columns="ink").fillna(0))  # not A to Z

    table = audit({"old": own(*parts[1].joined(parts[0]), 0)}, parts, own)
    assert seen == [(True, True, set(WORDS))] * 10  # nine of them are the audit's
    assert (table["verdict"].item(), table["test_acc"].item() > 80) == ("leak", True)
    assert set(table["suspects"].item()) <= set(x.index[:100])


@pytest.mark.parametrize("form", [sparse.csr_matrix, torch.tensor, np.ndarray.tolist])
def test_the_rows_come_in_the_type_that_was_given(form, old):
    def own(x, y, seed):
        assert type(x) is type(form(X))
        return fit(x, y, seed)

    table = audit({"old": old}, sets(form(X)), own, references=4)
    assert table["verdict"].item() == "leak"


def test_a_pipeline_of_texts_with_two_classes_and_one_score():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.5
    texts = [" ".join(f"w{n}" for n in rng.integers(0, 900, 12) + 150 * label) for label in y]

    def own(x, y, seed):
        return make_pipeline(CountVectorizer(), LogisticRegression()).fit(x, y)

    parts, old = sets(texts, y, (80, 400)), own(texts[:400], y[:400], 0)
    chance, logit = (lambda x: old.predict_proba(x)[:, 1]), old.decision_function
    table = audit({"old": old, "p": chance, "z": logit, "new": own(*parts[1], 0)}, parts, own)
    assert table["verdict"].tolist() == ["leak", "leak", "leak", "pass"]
    assert table["lift"][:3].tolist() == pytest.approx([table["lift"]["old"]] * 3)


def test_a_whole_class_is_audited_with_a_learner_that_wants_no_gap_in_its_labels():
    def boosted(x, y, seed):
        return XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1).fit(x, y)

    data, gone = Examples(X[:500], Y[:500]), Y[:500] == 3
    parts, old = (data.take(gone), data.take(~gone), UNSEEN), boosted(*data, 0)
    new = instances.forget(old, *parts[:2], train=boosted)
    assert 3 not in new.classes_
    assert audit({"old": old, "new": new}, parts, boosted)["verdict"].tolist() == ["leak", "pass"]


def reading(numbers):
    """A training that returns a function, for rows that ``numbers`` turns into a matrix."""

    def own(x, y, seed):
        model = fit(numbers(x), y, seed)
        return lambda new: model.predict_proba(numbers(new))

    return own


def lift_of_the_old(x, y, own):
    parts = sets(x, y)
    old = own(*parts[0].joined(parts[1]), 1)
    return audit({"old": old}, parts, own, references=4)["lift"].item()


@pytest.fixture(scope="module")
def usual_lift():
    return lift_of_the_old(X, Y, fit)


@pytest.mark.parametrize(
    ("x", "numbers"),
    [
        (list(X.reshape(-1, 8, 8)), lambda x: np.reshape(x, (-1, 64))),
        (list(torch.tensor(X)), torch.stack),
        (pd.DataFrame({"pixels": list(X)}), lambda x: np.stack(x["pixels"])),
    ],
    ids=["images", "tensors", "cells"],
)
def test_a_row_may_be_any_object(x, numbers, usual_lift):
    assert lift_of_the_old(x, Y, reading(numbers)) == usual_lift
    forget, retain, unseen = sets(x)
    with pytest.raises(ValueError, match="1 of the 301 unseen rows"):
        audit({"m": fit}, (forget, retain, unseen.joined(retain.take([3]))), never)


def test_a_model_may_change_its_inputs(usual_lift):
    def halved(x):
        x /= 2
        return x

    assert lift_of_the_old(X, Y, reading(halved)) == usual_lift


@pytest.mark.parametrize("y", [Y + 1, 3 * Y - 9, WORDS[Y], np.eye(10)[Y]])
def test_a_training_may_encode_its_labels(y, usual_lift):
    def own(x, y, seed):
        numbers = y.argmax(axis=1) if y.ndim == 2 else np.unique(y, return_inverse=True)[1]
        return fit(x, numbers, seed)

    assert lift_of_the_old(X, y, own) == pytest.approx(usual_lift, rel=0.1)


@pytest.mark.parametrize("names", [np.arange(1, 12), np.array(list("abcdefghijk"))])
def test_a_reference_may_miss_a_rare_class_for_which_it_has_an_output(names):
    y, missed = Y.copy(), []
    y[100 + np.random.default_rng(0).permutation(400)[-1]] = 10  # a row that a reference leaves

    def own(x, labels, seed):
        missed.append(names[10] not in labels)
        model = fit(x, labels, seed)
        return lambda new: np.pad(model.predict_proba(new), [(0, 0), (0, 11 - model.n_classes_)])

    parts = sets(X, names[y])
    found, right = (audit({"m": each(*parts[1], 0)}, parts, each) for each in (own, fit))
    assert any(missed)
    pd.testing.assert_frame_equal(found, right)


def test_columns_keep_their_order_and_their_kind():
    table = pd.DataFrame(X).assign(ink=["red"] * 100 + ["red", "blue"] * 350)
    parts = [(x.astype({"ink": "category"}), y) for x, y in sets(table)]
    own = reading(lambda x: x.assign(ink=x["ink"].cat.codes * 0).to_numpy())
    model = own(*parts[1], 0)
    assert audit({"m": model}, parts, own, references=4)["verdict"].item() == "pass"
    with pytest.raises(ValueError, match="in the order"):
        audit({"m": model}, [(parts[0][0].iloc[:, ::-1], FORGET.y), *parts[1:]], never)


def test_unclear_says_what_would_settle_it(new):
    assert audit({"m": new.predict})["reason"].item().endswith("scores in place of labels")
    few = FORGET.take(slice(3)), RETAIN, UNSEEN.take(slice(12))
    gentle = lambda x, y, seed: fit(x, y, seed, min_samples_leaf=9)  # noqa: E731
    assert audit({"m": gentle(*RETAIN, 0)}, few, gentle)["reason"].item().endswith("unseen rows")


def test_the_same_seed_gives_the_same_table_on_any_number_of_cores(old):
    tables = [
        audit({"old": old}, references=4, runner=experiments.Runner(jobs, cache=False))
        for jobs in (1, 2)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_twins_that_are_usual_in_a_table_are_not_refused():
    rng = np.random.default_rng(0)
    parts = sets(rng.integers(0, 3, (800, 4)), rng.integers(0, 2, 800))
    assert audit({"m": fit(*parts[1], 0)}, parts, references=4)["verdict"].item() != "leak"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unseen": UNSEEN.joined(RETAIN.take([3]))}, "1 of the 301 unseen rows"),
        ({"unseen": UNSEEN.joined(FORGET.take([0, 1]))}, "2 of the 302 unseen rows"),
        ({"retain": RETAIN.joined(FORGET)}, "100 of the 100 forget rows"),
        ({"unseen": (UNSEEN.x, np.r_[UNSEEN.y[1:], 99])}, "label 99"),
        ({"forget": (FORGET.x, np.r_[FORGET.y[1:], 99])}, "label 99"),
        ({"retain": (RETAIN.x, np.r_[RETAIN.y[1:], 99])}, "label 99"),
        ({"forget": (FORGET.x, WORDS[FORGET.y])}, "kind of labels"),
        ({"forget": (FORGET.x[:, 1:], FORGET.y)}, "type or columns"),
        ({"forget": (FORGET.x, FORGET.y[1:])}, r"100 inputs, and labels of the shape \(99,"),
        ({"forget": (FORGET.x, np.r_[np.nan, FORGET.y[1:]])}, "Row 0 of forget has no label"),
        ({"forget": (FORGET.x[:2], ["six", np.nan])}, "Row 1 of forget has no label"),
        ({"models": {"m": torch.nn.Linear(3, 10)}}, "cannot take the inputs"),
        ({"unseen": (X[:0], Y[:0])}, "at least one"),
        ({"unseen": X}, "must be a pair"),
        ({"models": fit}, "must be a dict"),
        ({"models": {"m": "model.onnx"}}, "A str gives no scores"),
        ({"models": {"m": lambda x: np.ones((len(x), 7))}}, "7 scores for a row"),
        ({"models": {"m": lambda x: np.ones((3, 10))}}, r"shape \(3, 10\)"),
        ({"models": {"m": lambda x: [np.ones((len(x), 10))]}}, r"shape \(1, "),
        ({"models": {"m": lambda x: np.full(len(x), 0.5)}}, "a column for each class"),
        ({"models": {"m": lambda x: np.full((len(x), 10), np.nan)}}, "NaN"),
        ({"models": {"m": lambda x: None}}, "shape"),
        ({"train": ExtraTreesClassifier()}, "must be a function"),
        ({"train": lambda x, y, seed: None}, "must return a model; got None"),
        ({"train": lambda x, y, seed, depth: None}, "must be callable as"),
        ({"references": 2}, "4 or more"),
    ],
)
def test_bad_input_is_named_before_any_training(new, changes, message):
    given = {"models": {"m": new}, "forget": FORGET, "retain": RETAIN, "unseen": UNSEEN}
    with pytest.raises((TypeError, ValueError), match=message):
        instances.audit(**given | {"train": never} | changes)
