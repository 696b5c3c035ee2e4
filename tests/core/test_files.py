import os

import pytest

from ld50 import InputError
from ld50.core.files import check_outputs, write_atomically


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "report.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_atomically(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    path, link = tmp_path / "report.json", tmp_path / "latest.json"
    path.touch(0o600)
    link.symlink_to(path)
    write_atomically(link, "new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    check_outputs({"--json": pipe}, [])
    write_atomically(pipe, "text")
    assert os.read(reader, 9) == b"text"
    assert pipe.is_fifo()
    os.close(reader)


@pytest.mark.parametrize("alias", ["data.csv", "folder/../data.csv", "soft.csv", "hard.csv"])
def test_an_input_is_protected_under_any_name(tmp_path, alias):
    data = tmp_path / "data.csv"
    data.touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "soft.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    with pytest.raises(InputError, match="would overwrite the input"):
        check_outputs({"--poison": tmp_path / alias}, [data])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("./a", "would overwrite the output of --json"),
        ("none/b", "its folder does not exist"),
        (".", "is a folder"),
        ("x" * 300, "too long"),
    ],
)
def test_a_bad_output_is_refused_and_nothing_is_left(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        check_outputs({"--json": tmp_path / "a", "--html": f"{tmp_path}/{second}"}, [])
    assert not list(tmp_path.iterdir())
