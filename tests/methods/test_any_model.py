"""Any ordinary module is edited as its plain twin is, or is refused with the cause."""

import copy
import threading
import warnings
from functools import partial
from types import MethodType, SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from unlearnkit import batch_importance, cd, clue, edge, fisher_diagonal, hif, ssd, vision

LOSS = nn.CrossEntropyLoss(reduction="none")
pytestmark = pytest.mark.filterwarnings("ignore:.*(did not forget|deprecated|layer added|alpha)")


def pruned(model):
    prune.l1_unstructured(model.body[3], "weight", 0.1)
    return model


def weight_normed(model):
    nn.utils.weight_norm(model.body[3])
    return model


def parametrised(model):
    nn.utils.parametrizations.weight_norm(model.body[3])
    return model


def compiled(model):
    model = torch.compile(model, backend="eager")
    with torch.no_grad():
        model(torch.zeros(4, 1, 8, 8))  # it has been in use
    return model


def bound(model):
    model.forward = partial(type(model).forward, model)
    return model


def watched(model):
    watcher = SimpleNamespace(model=model, seen=[])
    model.head.register_forward_hook(lambda *call: watcher.seen.append(call[2].shape))
    return model


class Mixed(nn.Sequential):
    def forward(self, images):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(images).float()


def dampened(edit, model, images, labels):
    others = torch.rand(images.shape, generator=torch.Generator().manual_seed(0))
    few, rest = (fisher_diagonal(model, [(x[:4], labels[:4])], LOSS) for x in (images, others))
    return edit(model, few, rest, alpha=0.1)


EDITS = {"hif": partial(dampened, hif), "ssd": partial(dampened, ssd), "clue": clue}
EDITS |= {name: partial(vision.forget, method=name) for name in ("clue-text", "be", "sfu", "mask")}
each_edit = pytest.mark.parametrize("name", EDITS)


@each_edit
@pytest.mark.parametrize("make", [compiled, bound, watched])
def test_a_wrapping_changes_nothing(cnn, twos, make, name):
    request = twos[0][:16], twos[1][:16]
    model = make(copy.deepcopy(cnn))
    found, expected = (EDITS[name](each, *request) for each in (model, cnn))
    assert type(found) is type(model)
    torch.testing.assert_close(*(vision.predict(each, twos[0]) for each in (found, expected)))


@each_edit
@pytest.mark.parametrize("make", [pruned, weight_normed, parametrised, Mixed])
def test_a_model_with_derived_weights_or_autocast_is_edited(cnn, twos, make, name):
    model = make(copy.deepcopy(cnn))
    before = model(twos[0]).detach()  # which leaves a derived weight with a gradient's history
    after = vision.predict(EDITS[name](model, twos[0][:16], twos[1][:16]), twos[0])
    assert not after.equal(before)
    assert vision.predict(model, twos[0]).allclose(before, atol=0.1 if make is Mixed else 1e-4)
    if name in ("clue", "mask"):
        assert (after.argmax(1) == 2).float().mean() < 0.1


def closure(model):
    inner = model.forward
    model.forward = lambda batch: inner(batch)


def held(model):
    holder = SimpleNamespace(inner=model.forward)
    model.forward = lambda batch: holder.inner(batch)


def rebound(model):
    inner = model.forward
    model.forward = MethodType(lambda self, batch: inner(batch), model)


@pytest.mark.parametrize("name", ["hif", "ssd", "clue", "be"])
@pytest.mark.parametrize(
    "wrap",
    [
        closure,
        held,
        rebound,
        lambda model: setattr(model, "forward", torch.compile(model.forward, backend="eager")),
        lambda model: model.head.register_forward_hook(lambda *call: call[2] + model.head.bias),
        lambda model: setattr(model, "lock", threading.Lock()),
    ],
)
def test_a_model_whose_copy_would_not_be_its_own_is_refused(cnn, twos, wrap, name):
    wrap(model := copy.deepcopy(cnn))
    with pytest.raises(TypeError, match=r"old weights. Take it off|cannot be copied"):
        EDITS[name](model, twos[0][:4], twos[1][:4])


def test_ssd_warns_when_it_wrecks_the_model_and_not_otherwise(cnn, digits, twos):
    part, whole = (
        batch_importance(cnn, list(zip(x.split(64), y.split(64), strict=True)), LOSS)
        for x, y in (twos, (digits.train.images, digits.train.labels))
    )
    yardstick = vision.Yardstick(digits, 2, cnn)
    with pytest.warns(UserWarning, match="Raise alpha"):
        scores = yardstick.measure(ssd(cnn, part, whole))
    assert "wrecked" in vision.outcome(scores, yardstick.before)
    with warnings.catch_warnings(action="error"):
        assert yardstick.measure(ssd(cnn, part, whole, alpha=100))["ta"] > 95


class OnDevice(torch.Tensor):
    """A tensor on Apple's MPS, in effect: so are its results until cpu(), and none is float64."""

    def __deepcopy__(self, memo):
        return nn.Parameter(self.detach().clone(), self.requires_grad)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        with torch._C.DisableTorchFunctionSubclass():
            assert not (isinstance(result, cls) and result.dtype == torch.float64), function
        return result


def on_device(model):
    model = copy.deepcopy(model)
    for module in model.modules():
        for name, value in module.named_parameters(recurse=False):
            setattr(module, name, nn.Parameter(value.detach().as_subclass(OnDevice)))
    return model


def test_no_float64_is_made_on_the_models_device(cnn, digits, twos):
    model, images = on_device(cnn), twos[0][:8]
    with pytest.raises(AssertionError, match="double"):
        model(images).double()
    for method in ("iu", "sfu"):
        vision.forget(model, images, 2, method=method, samples=8)
    assert edge.forget_class(model, images, 2, method="clue-dependable").forgotten
    assert vision.audit({"original": model}, digits, 2, sample=100)["as_is"].item() > 90
    exam = cd.simulate(students=30, items=6, skills=2)
    diagnosis = on_device(cd.train(exam.without("1"), settings=cd.Settings(epochs=1)))
    assert "1" in cd.enrol(diagnosis, exam.select(exam.answered_by("1"))).students


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_refused_by_name_where_it_could_be_wrong_and_else_is_edited():
    model, x, y = nn.Linear(4, 3), torch.randn(6, 4), torch.arange(6) % 3
    traced, loss = torch.jit.trace(model, x), nn.CrossEntropyLoss(reduction="none")
    with pytest.raises(TypeError, match=r"TorchScript.*load_state_dict"):
        fisher_diagonal(traced, [(x, y)], loss)
    both = [fisher_diagonal(model, [(x[:n], y[:n])], loss) for n in (1, 6)]
    for edit in (hif, ssd):
        new = edit(traced, *both, alpha=1.0)
        assert new(x).allclose(edit(model, *both, alpha=1.0)(x))
        assert (traced(x).allclose(model(x)), new.weight.is_leaf) == (True, True)
