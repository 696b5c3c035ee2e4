"""A small table, and ways to save and read it."""

import io
import zipfile

import pandas as pd
import pytest

from ld50.cli.options.parsing import as_flag
from ld50.core.errors import InputError
from ld50.core.source import ReadOptions
from ld50.data.files import read_table

CSV = """\
proto,duration,bytes,rate,ok
tcp,0.25,1200,1234.5,true
udp,1.5,34000,0.125,false
tcp,-2.75,15,17.25,true
"a, é",3.0,1500000,20000.75,true
udp,0.5,0,3.5,false
"""


def clean():
    return pd.DataFrame(
        {
            "proto": ["tcp", "udp", "tcp", "a, é", "udp"],
            "duration": [0.25, 1.5, -2.75, 3.0, 0.5],
            "bytes": [1200, 34000, 15, 1500000, 0],
            "rate": [1234.5, 0.125, 17.25, 20000.75, 3.5],
            "ok": [True, False, True, True, False],
        },
        index=range(1, 6),
    )


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content, **options):
    return read_table(save(folder, content), ReadOptions(**options))


def refusal(folder, content, **options):
    with pytest.raises(InputError) as caught:
        read(folder, content, **options)
    message = caught.value.worded(as_flag)
    assert "--" not in str(caught.value)
    assert message.isprintable()
    return message


def assert_same(frame, expected):
    pd.testing.assert_frame_equal(frame, expected, check_exact=True)


def zipped(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()
