"""Small data files, and the command run in this process."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ld50.cli import main

DBSCAN = ("-p", "eps=0.6", "-p", "min_samples=8")


def blob_and_attacks(rows=150):
    """A round cluster, and three records at growing distances from it."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(0, 0.5, (rows, 2)), columns=["x", "z"])
    return data, pd.DataFrame([[2.2, 0.1], [-3.0, 1.0], [0.5, 5.0]], columns=data.columns)


def write_files(folder):
    data, attacks = blob_and_attacks()
    data.to_csv(folder / "train.csv", index=False)
    attacks.to_csv(folder / "attacks.csv", index=False)
    labelled = pd.concat([data.assign(label="normal"), attacks.assign(label="probe")])
    labelled.to_csv(folder / "labelled.csv", index=False)


@dataclass
class Result:
    code: int
    out: str
    err: str


def runner(capsys):
    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run
