"""Energy, from a made-up sysfs tree and made-up logs."""

import time
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, strategies as st

from unlearnkit import edge
from unlearnkit.edge.measuring import meters

INA = {"name": "ina219", "power1_input": 4_500_000, "shunt_resistor": 100_000}


def device(root, folder, **files):
    folder = root / "class" / ("hwmon" if folder.startswith("hwmon") else "powercap") / folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / "new").write_text(f"{value}\n")
        (folder / "new").replace(folder / name)
    return folder


def zone(root, folder, name, energy):
    return device(root, folder, name=name, energy_uj=energy, max_energy_range_uj=10_000_000)


def test_an_ina219_gives_microwatts(tmp_path):
    device(tmp_path, "hwmon0", name="cpu_thermal", power1_input=1)
    folder = device(tmp_path, "hwmon1", **INA)
    zone(tmp_path, "intel-rapl:0", "package-0", 0)
    meter = edge.find_meter(sysfs=tmp_path)
    assert meter.name == edge.find_meter(folder).name == "INA219 at hwmon1, with a shunt of 0.1 ohm"
    run = edge.measure(["sleep", "0.1"], runs=2, meter=meter).runs[1]
    assert (run.power_w, run.energy_j) == pytest.approx((4.5, 4.5 * run.wall_s), rel=1e-4)


def test_rapl_adds_the_packages_and_survives_wraps(tmp_path):
    zone(tmp_path, "intel-rapl:0", "package-0", 9_000_000)
    zone(tmp_path, "intel-rapl:1", "package-1", 0)
    twice = {"intel-rapl:0:0": "core", "intel-rapl:2": "psys", "intel-rapl-mmio:0": "package-0"}
    for folder, name in twice.items():
        zone(tmp_path, folder, name, 0)
    meter = edge.find_meter("rapl", sysfs=tmp_path)
    for folder, name in twice.items():
        zone(tmp_path, folder, name, 5_000_000)
    zone(tmp_path, "intel-rapl:1", "package-1", 500_000)
    totals = []
    for counter in (2_000_000, 8_000_000, 1_000_000):
        zone(tmp_path, "intel-rapl:0", "package-0", counter)
        totals.append(meter.read())
    assert totals == [3.5, 9.5, 12.5]


def test_a_counter_is_read_at_both_ends_of_a_run(tmp_path):
    zone(tmp_path, "intel-rapl:0", "package-0", 0)
    meter = edge.find_meter(sysfs=tmp_path)
    assert "stands still" in edge.measure(["true"], runs=1, meter=meter).runs[0].meter
    meter.readings = [(0, 10), (1, 12), (2, 20), (3, 21), (4, 30)]
    assert meter.joules(0.5, 3.5) == 25.5 - 11


def test_without_a_sensor_nothing_is_made_up(tmp_path, monkeypatch):
    result = edge.measure(["true"], runs=2, meter=edge.find_meter(sysfs=tmp_path))
    report = result.report()
    assert report["mean"]["energy_j"] == report["runs"][0]["power_w"] == "not measured"
    assert "no sensor was found" in str(result)
    with pytest.raises(ValueError, match="Cannot measure by ina219: no sensor"):
        edge.find_meter("ina219", sysfs=tmp_path)
    with pytest.raises(ValueError, match="no meter 'ina291'"):
        edge.find_meter("ina291")

    def forbidden(file):
        raise PermissionError(13, "Permission denied", str(file))

    zone(tmp_path, "intel-rapl:0", "package-0", 0)
    monkeypatch.setattr(meters, "_number", forbidden)
    assert "may not be read by this user" in edge.find_meter(sysfs=tmp_path).name


def test_a_sensor_that_fails_costs_only_the_energy(tmp_path):
    folder = device(tmp_path, "hwmon0", **INA | {"power1_input": 0})
    meter = edge.find_meter(sysfs=tmp_path)
    assert "check its wiring" in edge.measure(["true"], runs=1, meter=meter).runs[0].meter
    (run,) = edge.measure(["rm", folder / "power1_input"], runs=1, meter=meter).runs
    assert (run.energy_j, run.wall_s > 0, "No such file" in run.meter) == (None, True, True)


@given(st.integers(0, 1000))
def test_the_integral_against_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    times, watts = np.cumsum(rng.uniform(0.1, 1, 40)), rng.uniform(0, 9, 40)
    start, end = rng.uniform(*times[[0, 5]]), rng.choice([times[-1], rng.uniform(*times[-2:])])
    fine = np.interp(np.linspace(start, end, 100_001), times, watts).mean() * (end - start)
    readings = meters.window(list(zip(times, watts, strict=True)), start, end, "it")
    assert meters.area(readings) == pytest.approx(fine, rel=1e-4)


START = 1_800_000_000


def iso(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


@pytest.mark.parametrize(
    ("header", "line", "encoding"),
    [
        ("time,watts", lambda s: f"{START + s},{s}", "utf-8"),
        ("Power (mW),note,Timestamp", lambda s: f'{s * 1000},"a, b",{iso(s)}\r', "utf-8-sig"),
        ("Time [s];Voltage (V);Current (mA)", lambda s: f"{START + s},0;2,5;{s * 400}", "utf-16"),
        ("time\tpower_µW", lambda s: f"{START + s}\t{s}e6\n", "latin-1"),
        ("A meter; 10 Hz\n\nTime,today\ntime,W", lambda s: f"{START + s}000,{s}", "ascii"),
        ("time,power_milliwatts", lambda s: f"{START + s},{s}e3", "ascii"),
        ("time, volts, amps", lambda s: f"{START + s}, 4, {s / 4},", "ascii"),
    ],
)
def test_a_log_of_a_ramp_gives_its_closed_form(tmp_path, header, line, encoding):
    lines = [header, *map(line, [*range(10, -1, -1), 4])]
    (tmp_path / "log.csv").write_bytes("\n".join(lines).encode(encoding))
    joules = edge.MeterLog(tmp_path / "log.csv").joules(START + 1.5, START + 8.25)
    assert joules == pytest.approx((8.25**2 - 1.5**2) / 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header that names the time"),
        ("time,power\n1,2", "with its unit"),
        ("time,volts\n1,2", "with its unit"),
        ("time,watts\n1,2\n2,nan", "line 3.*no reading"),
        ("time,watts\n1,", "line 2"),
        ("time,watts\n1", "1 fields"),
        ("time,watts\n1,2,5", "3 fields"),
        ("time,watts\nnoon,2", "neither Unix seconds nor ISO"),
    ],
)
def test_bad_logs(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        edge.MeterLog(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [(-1, 5, "has from 0.0 to 9.0"), (5, 10, "has from"), (4.2, 4.8, "gap of 1 s")],
)
def test_a_log_must_cover_the_run_closely(tmp_path, start, end, message):
    (tmp_path / "log.csv").write_text("time,watts\n" + "".join(f"{s},1\n" for s in range(10)))
    with pytest.raises(edge.NotMeasuredError, match=message):
        edge.MeterLog(tmp_path / "log.csv").joules(start, end)


def test_a_growing_log_is_read_again_without_its_unfinished_line(tmp_path, monkeypatch):
    log = tmp_path / "log.csv"
    log.write_text("time,watts\n0,2\n1,2\n2,9")
    meter = edge.find_meter(log)
    monkeypatch.setattr(time, "sleep", lambda _: log.write_text("time,watts\n0,2\n1,2\n2,2\n3,"))
    assert meter.joules(0, 2) == 4
    monkeypatch.setattr(meters, "PATIENCE", 0.01)
    with pytest.raises(edge.NotMeasuredError):
        meter.joules(0, 3)


@pytest.mark.parametrize(
    ("chip", "millivolts", "saturated"),
    [
        ("ina226", 82, True),
        ("ina231", -82, True),
        ("ina226", 75, False),
        ("ina219", 82, False),
        ("ina219", 320, True),
    ],
)
def test_a_chip_at_the_end_of_its_range_gives_no_figure(tmp_path, chip, millivolts, saturated):
    folder = device(tmp_path, "hwmon0", **INA | {"name": chip, "in0_input": millivolts})
    meter = edge.find_meter(folder)
    (run,) = edge.measure(["sleep", "0.05"], runs=1, meter=meter).runs
    assert (run.energy_j is None) == ("fit a smaller shunt" in run.meter) == saturated
    device(tmp_path, "hwmon0", in0_input=10)
    assert edge.measure(["sleep", "0.05"], runs=1, meter=meter).runs[0].energy_j
