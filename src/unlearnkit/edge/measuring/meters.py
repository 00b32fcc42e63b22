"""Where energy comes from: an INA219, the processor's RAPL counters, or a meter's log.

File names and units are those of Linux's Documentation/hwmon/ina2xx.rst and
Documentation/power/powercap/powercap.rst. Times are Unix seconds.
"""

import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from unlearnkit.edge.measuring.logs import Reading, read_log

SYSFS = Path("/sys")
# One driver serves these. Each has its data sheet's range, in millivolts across the shunt.
CHIPS = {"ina219": 320, "ina220": 320, "ina226": 81.92, "ina230": 81.92, "ina231": 81.92}
FULL = 0.98  # of that range counts as its end, since the chip averages and the driver rounds
INTERVAL = 0.01  # seconds between two readings of a sensor
PATIENCE = 3.0  # seconds to wait for a log to reach the end of a run


class NotMeasuredError(ValueError):
    """A meter cannot tell the energy of a run. The message says why."""


class Meter:
    """A source of energy readings. This base class is the absence of one."""

    def __init__(self, name: str = "no sensor was found") -> None:
        self.name = name

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Take readings while the block runs."""
        yield

    def joules(self, start: float, end: float) -> float:
        """The energy between two moments of the last recording, or :class:`NotMeasuredError`."""
        raise NotMeasuredError(self.name)


class Sensor(Meter):
    """A meter in this machine, which a thread reads a hundred times a second."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.readings: list[Reading] = []
        self._fault = ""

    def read(self) -> float:
        """One reading."""
        raise NotImplementedError

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.readings, self._fault = [], ""
        done = threading.Event()

        def note() -> None:
            try:
                self.readings.append((time.time(), self.read()))
            except (OSError, ValueError) as error:  # a bus can miss a reading, and then recover
                self._fault = f": {error}"

        def poll() -> None:
            while not done.wait(INTERVAL):
                note()

        note()
        thread = threading.Thread(target=poll, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            note()

    def _window(self, start: float, end: float) -> list[Reading]:
        # A busy machine can keep the thread waiting, so short gaps are no fault.
        return window(self.readings, start, end, f"{self.name}{self._fault}", slack=0.5)


class Ina219(Sensor):
    """An INA219, or a chip of its family, by its hwmon folder. Its power is integrated."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ohms = ohms = _number(folder / "shunt_resistor") / 1e6
        self.range_mv = CHIPS.get(_name(folder)) if (folder / "in0_input").exists() else None
        self.saturated: list[float] = []  # the moments at which it was at the end of its range
        super().__init__(f"{_name(folder).upper()} at {folder.name}, with a shunt of {ohms:g} ohm")
        self.read()

    def read(self) -> float:
        """The power, in watts. Past its range, the chip goes on giving that of the range's end."""
        if self.range_mv and abs(_number(self.folder / "in0_input")) >= FULL * self.range_mv:
            self.saturated.append(time.time())
        return _number(self.folder / "power1_input") / 1e6

    def joules(self, start: float, end: float) -> float:
        readings = self._window(start, end)
        if self.range_mv and any(start - INTERVAL <= at <= end + INTERVAL for at in self.saturated):
            raise NotMeasuredError(
                f"{self.name} was saturated: its range of {self.range_mv:g} mV, which is "
                f"{self.range_mv / 1000 / self.ohms:.2g} A, was exceeded, so fit a smaller shunt"
            )
        return area(readings)


class Rapl(Sensor):
    """The energy counters of the processor's packages. They leave out the rest of the machine."""

    def __init__(self, zones: list[Path]) -> None:
        super().__init__(f"RAPL, {', '.join(map(_name, zones))}")
        self._ranges = {zone: _number(zone / "max_energy_range_uj") for zone in zones}
        self._last = {zone: _number(zone / "energy_uj") for zone in zones}
        self._microjoules = 0

    def read(self) -> float:
        """The joules so far. A counter that has gone down has passed the end of its range."""
        for zone, last in self._last.items():
            now = self._last[zone] = _number(zone / "energy_uj")
            self._microjoules += now - last + (self._ranges[zone] if now < last else 0)
        return self._microjoules / 1e6

    def joules(self, start: float, end: float) -> float:
        (_, first), *_, (_, last) = self._window(start, end)
        if last == first:
            raise NotMeasuredError(f"the counter of {self.name} stands still")
        return last - first


class MeterLog(Meter):
    """The CSV log of an outside meter, whose clock agrees with this machine's.

    Args:
        path: It has a column ``time``, and ``watts`` or both ``volts`` and ``amps``.
        live: Whether the meter is still writing, so that a run's last reading is waited for.
    """

    def __init__(self, path: str | Path, *, live: bool = False) -> None:
        self.path, self.live = Path(path).expanduser(), live
        super().__init__(f"the log {self.path.name}")
        self.readings = read_log(self.path, live=live)

    def joules(self, start: float, end: float) -> float:
        deadline = time.monotonic() + PATIENCE
        while self.live and not (self.readings and self.readings[-1][0] >= end):
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
            try:
                self.readings = read_log(self.path, live=True)
            except (OSError, ValueError) as error:
                raise NotMeasuredError(str(error)) from None
        return area(window(self.readings, start, end, self.name))


def find_meter(source: str | Path | Meter = "auto", *, sysfs: Path = SYSFS) -> Meter:
    """The meter that ``source`` names.

    Args:
        source: ``"ina219"``, ``"rapl"``, one sensor's hwmon folder, a CSV log that is being
            written, or ``"none"``. ``"auto"`` is the first INA219, or else RAPL, or else none.
        sysfs: Where Linux lists its devices.
    """
    if isinstance(source, Meter):
        return source
    if source == "none":
        return Meter("no meter was asked for")
    if source not in ("auto", "ina219", "rapl"):
        path = Path(source).expanduser()
        if not path.exists():
            raise ValueError(
                f"There is no meter {str(source)!r}. Give auto, ina219, rapl, none, a folder in "
                "/sys/class/hwmon, or a CSV log."
            )
        return Ina219(path) if path.is_dir() else MeterLog(path, live=True)

    chips = [f for f in sorted(sysfs.glob("class/hwmon/hwmon*")) if _name(f) in CHIPS]
    # A package's counter holds those of its parts, and "psys" holds the packages.
    counters = sorted(sysfs.glob("class/powercap/intel-rapl:*"))
    zones = [zone for zone in counters if _name(zone).startswith("package")]
    try:
        if chips and source != "rapl":
            return Ina219(chips[0])
        if zones and source != "ina219":
            return Rapl(zones)
        problem = "no sensor was found"
    except PermissionError as error:
        problem = f"{error.filename} may not be read by this user"
    except (OSError, ValueError) as error:
        problem = f"the sensor cannot be read: {error}"
    if source == "auto":
        return Meter(problem)
    raise ValueError(f"Cannot measure by {source}: {problem}. Set it up, or choose the meter auto.")


def window(
    readings: list[Reading], start: float, end: float, name: str, slack: float = 0.0
) -> list[Reading]:
    """The readings from ``start`` to ``end``, with one interpolated at each of the two."""
    import numpy as np  # only here, since a limit on threads must be set before it loads

    times, values = np.reshape(readings, (-1, 2)).T
    if not readings or times[0] > start or times[-1] < end:
        span = f"from {times[0]:.1f} to {times[-1]:.1f}" if readings else "nothing"
        raise NotMeasuredError(
            f"the run lasted from {start:.1f} to {end:.1f} in Unix seconds, and {name} has {span}"
        )
    around = times[bisect_right(times, start) - 1 : bisect_left(times, end) + 1]
    gap = np.diff(around).max(initial=0)
    if end <= start or gap > max(slack, (end - start) / 2):
        raise NotMeasuredError(f"{name} has a gap of {gap:.2g} s, in a run of {end - start:.2g} s")
    moments = [start, *around[1:-1].tolist(), end]
    return list(zip(moments, np.interp(moments, times, values).tolist(), strict=True))


def area(readings: list[Reading]) -> float:
    """The integral of the straight lines between readings."""
    return sum((t1 - t0) * (v0 + v1) / 2 for (t0, v0), (t1, v1) in pairwise(readings))


def _number(file: Path) -> int:
    return int(file.read_text())


def _name(folder: Path) -> str:
    return system_text(folder / "name")


def system_text(file: str | Path) -> str:
    """What one of Linux's files about the machine says. A system without it says nothing."""
    try:
        return Path(file).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""
