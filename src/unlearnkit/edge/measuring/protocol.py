"""Measure a command as CLUE's supplement does: from a cold start, as the mean of five runs."""

import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from unlearnkit._core.checks import Count, validated
from unlearnkit._core.progress import progress
from unlearnkit.edge.measuring.meters import Meter, NotMeasuredError, find_meter, system_text

NOT_MEASURED = "not measured"
REPORT_VERSION = 1
QUANTITIES = {
    "wall_s": "Wall time, s",
    "cpu_s": "CPU time, s",
    "peak_mb": "Peak memory, MB",
    "energy_j": "Energy, J",
    "power_w": "Power, W",
}


@dataclass(frozen=True)
class Cost:
    """The cost of one run. What could not be measured is ``None``."""

    started: float
    """In Unix seconds."""
    wall_s: float
    """The time that a user waits."""
    cpu_s: float | None
    """User and system time, summed over all threads."""
    peak_mb: float | None
    """The most memory that was resident at once, in millions of bytes."""
    energy_j: float | None = None
    """All that the meter saw during the run. Nothing is taken off for the idle machine."""
    meter: str = ""
    """What measured the energy, or why nothing did."""

    @property
    def power_w(self) -> float | None:
        """The mean power."""
        return None if self.energy_j is None else self.energy_j / self.wall_s

    def metered(self, meter: Meter) -> "Cost":
        """The same run, with its energy from this meter."""
        try:
            joules = meter.joules(self.started, self.started + self.wall_s)
            if joules <= 0:
                raise NotMeasuredError(f"{meter.name} shows {joules:.3g} J, so check its wiring")
        except NotMeasuredError as reason:
            return replace(self, energy_j=None, meter=str(reason))
        return replace(self, energy_j=joules, meter=meter.name)

    def report(self) -> dict[str, Any]:
        """The fields and the power, for JSON, with ``"not measured"`` in place of ``None``."""
        return _reported(asdict(self) | {"power_w": self.power_w})


def _reported(values: dict[str, Any]) -> dict[str, Any]:
    return {name: NOT_MEASURED if value is None else value for name, value in values.items()}


def machine() -> str:
    """This machine's board or processor, as a label for figures and reports."""
    board = system_text("/proc/device-tree/model")
    processor = re.search(r"^model name\s*: (.+)", system_text("/proc/cpuinfo"), re.MULTILINE)
    name = board or (processor[1] if processor else platform.processor() or platform.system())
    return f"{name} ({platform.machine()}), {os.cpu_count()} cores"


def own_peak_mb() -> float | None:
    """This process's peak memory. Linux's ``ru_maxrss`` would count its parent's too."""
    if peak := re.search(r"^VmHWM:\s*(\d+) kB", system_text("/proc/self/status"), re.MULTILINE):
        return int(peak[1]) * 1024 / 1e6
    if sys.platform == "win32":
        return None
    import resource

    return megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def megabytes(maxrss: int) -> float:
    """An ``ru_maxrss``, which is in bytes on macOS and in KiB elsewhere."""
    return maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


@validated
def thread_limit(threads: Count | None) -> dict[str, str]:
    """The environment that holds torch and NumPy to this many threads, if set before they load."""
    if threads is None:
        return {}
    return {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}


@dataclass(frozen=True)
class Measurement:
    """The runs of one command. Print it for a summary."""

    runs: tuple[Cost, ...]
    machine: str
    threads: int | None
    """The limit, or ``None`` if none was set."""

    @property
    def mean(self) -> dict[str, float | None]:
        """The mean ``wall_s``, ``cpu_s``, ``peak_mb``, ``energy_j`` and ``power_w``.

        It is ``None`` for a quantity that any run lacks.
        """
        return {name: fmean(each) if each else None for name, each in self._values().items()}

    @property
    def spread(self) -> dict[str, float | None]:
        """Their sample standard deviations, which a single run does not have."""
        return {name: stdev(each) if each[1:] else None for name, each in self._values().items()}

    def metered(self, meter: Meter) -> "Measurement":
        """The same runs with their energy from a :class:`MeterLog`, which may arrive later."""
        return replace(self, runs=tuple(run.metered(meter) for run in self.runs))

    def report(self) -> dict[str, Any]:
        """All of it, for JSON."""
        return {
            "format_version": REPORT_VERSION,
            "machine": self.machine,
            "threads": self.threads,
            "mean": _reported(self.mean),
            "spread": _reported(self.spread),
            "runs": [run.report() for run in self.runs],
        }

    @classmethod
    def from_report(cls, report: dict[str, Any]) -> "Measurement":
        """Read :meth:`report`, or the report of the ``forget-class`` command."""
        try:
            if report["format_version"] != REPORT_VERSION:
                raise ValueError(
                    f"The report has format version {report['format_version']!r}, and this "
                    f"unlearnkit reads version {REPORT_VERSION}. Upgrade unlearnkit."
                )
            return cls(tuple(map(_cost, report["runs"])), report["machine"], report["threads"])
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"This is no report of unlearnkit's ({error!r}). Give a file that --report wrote."
            ) from None

    def __str__(self) -> str:
        threads = f", a limit of {self.threads} on threads" if self.threads else ""
        runs = f"; mean ± standard deviation of {len(self.runs)} runs" if self.runs[1:] else ""
        lines = [f"{self.machine}{threads}{runs}"]
        for name, label in QUANTITIES.items():
            mean, spread = self.mean[name], self.spread[name]
            value = NOT_MEASURED if mean is None else f"{mean:.2f}"
            lines.append(f"  {label:<17}{value}{'' if spread is None else f' ± {spread:.2f}'}")
        worst = next((run for run in self.runs if run.energy_j is None), self.runs[0])
        return "\n".join([*lines, f"  {'Meter':<17}{worst.meter}"])

    def _values(self) -> dict[str, list[float]]:
        values = {name: [getattr(run, name) for run in self.runs] for name in QUANTITIES}
        return {name: [] if None in each else each for name, each in values.items()}


@validated
def measure(
    command: Sequence[str | Path],
    *,
    runs: Count = 5,
    threads: int | None = None,
    meter: str | Path | Meter = "auto",
    allow: Collection[int] = (0,),
) -> Measurement:
    """Run a command several times, each in a fresh process, and measure it from start to exit.

    Imports and preprocessing therefore count, and no run is dropped as a warm-up. The system's file
    cache is not emptied. On Windows, CPU time and memory are not measured.

    Args:
        command: A program and its arguments. No shell is used, and its output is not shown.
        runs: How many times.
        threads: The most threads that torch and NumPy may compute with.
        meter: See :func:`find_meter`.
        allow: The exit codes that count as a run. Any other is a ``ChildProcessError``.
    """
    if isinstance(command, str) or not command:
        raise TypeError(f'command must be a list of words, as in ["sleep", "1"]; got {command!r}.')
    words = [str(word) for word in command]
    if shutil.which(words[0]) is None:
        raise FileNotFoundError(f"There is no program {words[0]!r}. Give its path, or install it.")
    environment, source = os.environ | thread_limit(threads), find_meter(meter)
    costs = []
    for _ in progress(range(runs), "Measuring", unit="run"):
        with source.recording():
            code, output, cost = (_launch if hasattr(os, "wait4") else _time)(words, environment)
        if code not in allow:
            ending = "could not be started" if code is None else f"ended with the exit code {code}"
            said = output.decode(errors="replace").strip()[-1000:]
            raise ChildProcessError(f"{shlex.join(words)} {ending}. Make it work first.\n{said}")
        costs.append(cost.metered(source))
    return Measurement(tuple(costs), machine(), threads)


def _launch(words: list[str], environment: dict[str, str]) -> tuple[int | None, bytes, Cost]:
    """One run's exit code, output and cost."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", Path(__file__).with_name("launcher.py"), *words],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
    ) as launcher:
        try:
            usage, output = launcher.communicate()
        except BaseException:  # an interrupted measurement leaves nothing running
            with suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)
            raise
    code, started, wall, cpu, peak = json.loads(usage or "[null, 0, 0, 0, 0]")
    return code, output, Cost(started, wall, cpu, megabytes(peak))


def _time(words: list[str], environment: dict[str, str]) -> tuple[int | None, bytes, Cost]:
    """The same, on a system that does not tell what a child process used."""
    started, clock = time.time(), time.perf_counter()
    done = subprocess.run(words, env=environment, input=b"", capture_output=True, check=False)
    return done.returncode, done.stderr, Cost(started, time.perf_counter() - clock, None, None)


def _cost(run: dict[str, Any]) -> Cost:
    values = {field.name: run[field.name] for field in fields(Cost)}
    for name, value in values.items():
        if value == NOT_MEASURED and name in ("cpu_s", "peak_mb", "energy_j"):
            values[name] = None
        elif name != "meter" and not isinstance(value, int | float):
            raise TypeError("a run's figure is no number")
    return Cost(**values)
