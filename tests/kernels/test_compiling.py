import importlib.util
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from numba import config

from ld50.cli.console import progress
from ld50.core import permissions
from ld50.kernels import compiling

KERNEL = "from ld50.kernels.compiling import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Whether a fresh import of a kernel compiles, where only the temporary folder can be written.

    Files stand in the folders' way, because permissions would not stop root.
    """
    (tmp_path / "kernels.py").write_text(KERNEL)
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(compiling.compilations, "count", 0)

    monkeypatch.setattr(compiling, "_PACKAGE", tmp_path)
    monkeypatch.setattr(compiling, "_cache_folder", compiling._cache_folder.__wrapped__)

    def imported():
        spec = importlib.util.spec_from_file_location("ld50.kernels", tmp_path / "kernels.py")
        module, before = importlib.util.module_from_spec(spec), compiling.compilations.count
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        assert module.twice(2) == 4
        return compiling.compilations.count > before

    return imported


def test_with_no_writable_installation_or_home_it_compiles_once(compiles, tmp_path):
    assert [compiles(), compiles()] == [True, False]
    assert permissions.state_folder() == tmp_path / f"ld50-{os.getuid()}"
    assert permissions.state_folder().stat().st_mode & 0o777 == 0o700


def test_a_new_version_compiles_again(compiles, monkeypatch):
    compiles()
    monkeypatch.setattr(compiling, "version", lambda name: "next")
    assert compiles()


@pytest.mark.parametrize(("other_file", "again"), [(KERNEL, True), ("LIMIT = 1", False)])
def test_a_change_in_any_file_with_kernels_compiles_again(compiles, tmp_path, other_file, again):
    compiles()
    (tmp_path / "called.py").write_text(other_file)
    assert compiles() == again


def test_numbas_own_setting_comes_first_and_stays_as_it_was(compiles, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "volume"))
    assert [compiles(), compiles()] == [True, False]
    assert list((tmp_path / "volume").rglob("*.nbi"))
    assert Path(config.CACHE_DIR) == tmp_path / "volume"


def test_a_folder_that_others_can_write_is_not_used(compiles):
    shared = permissions.temporary_folder()
    shared.chmod(0o777)
    assert [compiles(), compiles()] == [True, True]
    assert not list(shared.iterdir())


def test_a_full_disk_is_not_used(compiles, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    assert [compiles(), compiles()] == [True, True]


def test_the_run_that_compiles_says_so(compiles, monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger(compiling.__name__), "disabled", False)
    for expected in (1, 0):
        with progress():
            compiles()
        assert capsys.readouterr().err.count("Compiling") == expected
