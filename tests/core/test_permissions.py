import os
import struct

import pytest

from ld50.core.files import write_atomically


@pytest.fixture
def data(tmp_path):
    """A file that everyone can read, in a folder beside the output."""
    before = os.umask(0o022)
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs" / "data.csv").touch()
    yield tmp_path / "inputs" / "data.csv"
    os.umask(before)


@pytest.fixture
def other_group():
    groups = {*os.getgroups(), *[os.getgid() + 1] * (os.getuid() == 0)} - {os.getgid()}
    return groups.pop() if groups else pytest.skip("The user is in one group only.")


def written(folder, *inputs):
    write_atomically(folder / "out", "rows", inputs)
    return (folder / "out").stat().st_mode & 0o777


@pytest.mark.parametrize(
    ("file", "folder", "expected"),
    [
        (0o644, 0o755, 0o644),
        (0o444, 0o711, 0o644),
        (0o640, 0o755, 0o640),
        (0o400, 0o755, 0o600),
        (0o604, 0o755, 0o600),
        (0o644, 0o750, 0o640),
        (0o644, 0o700, 0o600),
    ],
)
@pytest.mark.parametrize("replaces", [False, True])
def test_the_input_and_its_folder_limit_the_mode(data, tmp_path, file, folder, expected, replaces):
    data.chmod(file)
    data.parent.chmod(folder)
    (tmp_path / "link").symlink_to(data)
    if replaces:
        (tmp_path / "out").touch()
    assert written(tmp_path, tmp_path / "link") == expected


def test_a_folder_that_holds_both_limits_nothing(data):
    data.parent.chmod(0o700)
    assert written(data.parent, data) == 0o644


def test_the_umask_still_holds(data, tmp_path):
    os.umask(0o077)
    assert written(tmp_path, data) == 0o600


def test_another_groups_rights_are_not_handed_to_ours(data, tmp_path, other_group):
    os.chown(data, -1, other_group)
    data.chmod(0o640)
    assert written(tmp_path, data) == 0o600


def test_a_replaced_file_keeps_its_group(data, tmp_path, other_group):
    (tmp_path / "out").touch(0o640)
    os.chown(tmp_path / "out", -1, other_group)
    assert (written(tmp_path, data), (tmp_path / "out").stat().st_gid) == (0o640, other_group)


def test_an_access_control_list_is_not_read_as_the_groups_right(data, tmp_path):
    # The owner, one named user, no right for the group, the mask, and none for others.
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(data, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("The file system has no access control lists.")
    assert (data.stat().st_mode & 0o777, written(tmp_path, data)) == (0o640, 0o600)


def test_the_draft_is_private_before_its_first_byte(data, tmp_path):
    def content():
        yield oct(next(tmp_path.glob(".*.part")).stat().st_mode & 0o777)

    data.chmod(0o600)
    write_atomically(tmp_path / "out", content(), [data])
    assert (tmp_path / "out").read_text() == "0o600"
