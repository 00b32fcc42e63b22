import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from unlearnkit._core.files import write_atomically, writing_together
from unlearnkit._core.progress import progress


@pytest.fixture(params=["nameless", "named"])
def system(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_a_file_keeps_its_mode_and_a_link_stays_a_link(tmp_path, system, mode):
    real, link = tmp_path / "real[1]", tmp_path / "link"
    real.write_bytes(b"old")
    real.chmod(mode)
    link.symlink_to(real.name)
    write_atomically(link, b"new")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (
        True,
        b"new",
        mode,
    )
    assert len(list(tmp_path.iterdir())) == 2


def test_a_new_file_has_the_usual_mode(tmp_path, system):
    (tmp_path / "usual").touch()
    write_atomically(tmp_path / "new", b"")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def killed_while_writing(path, prelude=""):
    code = (
        f"import os, pathlib; from unlearnkit._core.files import write_atomically; {prelude}\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        f"write_atomically(pathlib.Path({str(path)!r}), b'personal')"
    )
    path.write_bytes(b"old")
    path.chmod(0o600)
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert path.read_bytes() == b"old"
    return [each for each in path.parent.iterdir() if each != path]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_killed_write_leaves_nothing(tmp_path):
    assert killed_while_writing(tmp_path / "model") == []


def test_elsewhere_what_it_leaves_is_private_and_goes_with_the_next_write(tmp_path):
    (left,) = killed_while_writing(tmp_path / "m[1]", "vars(os).pop('O_TMPFILE', 0)")
    assert left.stat().st_mode & 0o777 == 0o600
    write_atomically(tmp_path / "m[1]", b"new")
    assert not left.exists()


def test_writers_of_one_file_do_not_trip_each_other(tmp_path, system):
    contents = [bytes([n]) * 1000 for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: write_atomically(tmp_path / "a", content), contents))
    (only,) = tmp_path.iterdir()
    assert only.read_bytes() in contents


def test_a_link_to_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(ValueError, match="folder or a device"):
        write_atomically(tmp_path / "link", b"")


@pytest.mark.parametrize(("notebook", "fewest", "most"), [(True, 100, 121), (False, 2, 3)])
def test_a_minute_of_progress_shows_in_a_notebook_and_is_brief_in_a_log(
    monkeypatch, capsys, notebook, fewest, most
):
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    if not notebook:
        monkeypatch.delitem(sys.modules, "ipykernel")
    for _ in progress(range(120), "Working", disable=False):
        now[0] += 0.5
    assert fewest <= capsys.readouterr().err.count("Working") <= most


def write_three(folder):
    with writing_together() as write:
        for name in "abc":
            write(folder / name, b"new")


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", range(5))
def test_a_failed_rename_leaves_all_the_old_files(tmp_path, system, monkeypatch, failing, error):
    for name in "ac":
        (tmp_path / name).write_bytes(b"old")
    calls, replace = count(), os.replace

    def unreliable(*paths):
        if next(calls) == failing:
            raise error
        replace(*paths)

    monkeypatch.setattr(os, "replace", unreliable)
    with pytest.raises(error):
        write_three(tmp_path)
    assert held(tmp_path) == {"a": b"old", "c": b"old"}
    write_three(tmp_path)
    assert held(tmp_path) == dict.fromkeys("abc", b"new")


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder")
@pytest.mark.parametrize("write", [write_three, lambda at: write_atomically(at / "c", b"new")])
def test_the_folder_is_synced_once_the_file_is_in_place(tmp_path, monkeypatch, write):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), held(tmp_path))))
    write(tmp_path)
    status, files = synced[-1]
    assert os.path.samestat(status, tmp_path.stat())
    assert files["c"] == b"new"
