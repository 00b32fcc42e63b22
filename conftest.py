"""Keep the tests, and the kernels that nbval starts, on the embedded data and off the network."""

import os
import tempfile

import pytest
from hypothesis import settings

# Under another name, by which pytest-xdist's workers inherit it and the library does not see it.
if "UNLEARNKIT_DATA" in os.environ:
    os.environ["UNLEARNKIT_TEST_DATA"] = os.environ.pop("UNLEARNKIT_DATA")
REAL_DATA = os.environ.get("UNLEARNKIT_TEST_DATA")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Threads that compete for cores slow torch many times over, most of all if they spin to wait.
    os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")
CACHE = tempfile.TemporaryDirectory(prefix="unlearnkit-tests-")
os.environ.update(UNLEARNKIT_OFFLINE="1", UNLEARNKIT_CACHE=CACHE.name, TQDM_DISABLE="1")
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    CACHE.cleanup()


@pytest.fixture(scope="session")
def real_data():
    """The folder that UNLEARNKIT_DATA named, for the few tests of the published data."""
    if not REAL_DATA:
        pytest.skip("UNLEARNKIT_DATA is not set")
    return REAL_DATA


@pytest.fixture(scope="session")
def exam():
    from unlearnkit import cd

    return cd.load("simulated")


@pytest.fixture(scope="session")
def digits():
    from unlearnkit import vision

    return vision.load("digits")


@pytest.fixture(scope="session")
def cnn(digits):
    """The small network, trained on the digits. Tests must leave it as it is."""
    from unlearnkit import vision

    return vision.train(digits, seed=0)


@pytest.fixture(scope="session")
def twos(digits):
    return digits.forget_set(2)


@pytest.fixture(scope="session")
def experiment(exam):
    from unlearnkit import cd

    return cd.prepare(exam, ratio=0.05, seed=0)
