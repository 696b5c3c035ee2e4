"""Reading a table: ld50 against pandas and Polars, on the same files in the same run.

    python benchmarks/readers.py [--data DIR] [--repeats N]

Each reading runs in a fresh process, after the imports and one small file of the same format, and
ends with the same pandas frame: exact floats, and pandas' type for text. DIR is searched for
kddcup.data_10_percent.gz. Without it, only generated tables are read.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from ld50.core.source import ReadOptions
from ld50.data.files import read_table


def is_kdd(path):
    return path.name.startswith("kdd")


def by_ld50(path):
    return read_table(path, ReadOptions(label=42 if is_kdd(path) else None)).frame


def by_pandas(path):
    if path.suffix == ".parquet":
        frame = pd.read_parquet(path)
    elif path.suffix == ".jsonl":
        frame = pd.read_json(path, lines=True, precise_float=True)
    else:
        header = None if is_kdd(path) else 0
        frame = pd.read_csv(path, header=header)
    return frame


def by_polars(path):
    if path.suffix == ".parquet":
        frame = pl.read_parquet(path)
    elif path.suffix == ".jsonl":
        frame = pl.read_ndjson(path)
    else:
        frame = pl.read_csv(path, has_header=not is_kdd(path))
    return frame.to_pandas()


READERS = {"ld50": by_ld50, "pandas": by_pandas, "Polars": by_polars}


def peak_megabytes():
    """Linux's own figure, because getrusage's is inherited from the parent process."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(reader, path, warm_up):
    READERS[reader](warm_up)
    before, wall, cpu = peak_megabytes(), time.perf_counter(), time.process_time()
    frame = READERS[reader](path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    memory = peak_megabytes() - before
    digest = sum(int(pd.util.hash_pandas_object(frame[c], index=False).sum()) for c in frame)
    return {"wall": wall, "cpu": cpu, "memory": memory, "digest": digest}


def flows(rows):
    random = np.random.default_rng(0)
    columns = {f"rate{n}": random.lognormal(size=rows) for n in range(10)}
    columns |= {f"count{n}": random.poisson(10.0**n, size=rows) for n in range(8)}
    columns |= {f"kind{n}": random.choice(["tcp", "udp", "icmp"], size=rows) for n in range(2)}
    return pl.DataFrame(columns)


def cases(folder, data):
    """Each case's name, its file, and a small file like it."""
    writers = {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}
    for suffix, rows in (("csv", 1000), ("csv", 300_000), ("parquet", 300_000), ("jsonl", 100_000)):
        paths = [folder / f"{count}.{suffix}" for count in (rows, 50)]
        for path in paths:
            getattr(flows(int(path.stem)), writers[suffix])(path)
        yield f"{suffix}, {rows:,} × 20", *paths
    if data:
        kdd, small = next(data.rglob("kddcup.data_10_percent.gz")), folder / "kdd.gz"
        with gzip.open(kdd) as file:
            small.write_bytes(gzip.compress(b"".join(file.readlines(10_000))))
        yield "KDD, gzip, 494,021 × 42", kdd, small


def in_fresh_process(reader, path, warm_up):
    command = [sys.executable, __file__, "--measure", reader, path, warm_up]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        reader, path, warm_up = arguments.measure
        print(json.dumps(measure(reader, Path(path), Path(warm_up))))
        return
    print("| File | Reader | Wall, s | CPU, s | Peak memory added, MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, *paths in cases(Path(folder), arguments.data):
            runs = pd.DataFrame(
                {"reader": reader, **in_fresh_process(reader, *paths)}
                for _ in range(arguments.repeats)
                for reader in READERS
            )
            if runs.pop("digest").nunique() != 1:
                sys.exit(f"The readers disagree on {name}.")
            for reader, wall, cpu, memory in runs.groupby("reader", sort=False).min().itertuples():
                print(f"| {name} | {reader} | {wall:.3f} | {cpu:.3f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
