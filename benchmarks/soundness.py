"""Random audits of every family, each bracket checked outside ld50. Prints a Markdown table.

Each seed adds a line to the log. Seeds that it holds are skipped, so a run can be continued.
"""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import sklearn

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from cross_checks import check_seed
from random_detectors import FAMILIES

# How often a family comes up. Those that are searched by refit cost far more a case.
TURNS = {family: 14 for family in FAMILIES if family.startswith("centroid")}
TURNS |= {"DBSCAN": 24, "DBSCAN in a pipeline": 3, "centroid, nearest": 7, "centroid, random": 7}
ROTA = [family for turn in range(24) for family in FAMILIES if turn < TURNS.get(family, 1)]
FEW_TARGETS = {"Partitioned": 4, "FrozenThreshold": 8, "RangeChecked": 8}
COLUMNS = {
    "cases": "Cases",
    "evadable": "Attacks replayed",
    "proofs": "Proofs above 1",
    "rivals": "Rival attacks",
    "exhaustive": "Exhaustive searches",
    "faults": "Faults",
}


def run(seed):
    family, start = ROTA[seed % len(ROTA)], time.process_time()
    tally = check_seed(family, seed, FEW_TARGETS.get(family, 16))
    counts = {**tally.counts, "seconds": round(time.process_time() - start, 3)}
    return {"seed": seed, "family": family, "counts": counts, "faults": tally.faults}


def summarise(lines):
    totals = defaultdict(Counter)
    for line in lines:
        totals[line["family"]].update(line["counts"], faults=len(line["faults"]))
        for fault in line["faults"]:
            print(f"Seed {line['seed']}, {line['family']}, {fault}")
    totals = {family: totals[family] for family in FAMILIES}
    totals["All"] = everything = sum(totals.values(), Counter())
    print("| Family |", " | ".join(COLUMNS.values()), "|\n|" + " --- |" * (len(COLUMNS) + 1))
    for family, counts in totals.items():
        print(f"| {family} |", " | ".join(f"{counts[key]:,}" for key in COLUMNS), "|")
    print(f"\n{len(lines):,} seeds, {everything['seconds']:,.0f} processor seconds.")
    return everything["faults"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 2600), metavar=("FIRST", "END"))
    parser.add_argument("--log", type=Path, default=Path("soundness.jsonl"))
    options = parser.parse_args()
    sklearn.set_config(skip_parameter_validation=True)
    with options.log.open("a+", buffering=1) as log:
        log.seek(0)
        lines = {line["seed"]: line for line in map(json.loads, log)}
        for seed in range(*options.seeds):
            if seed not in lines:
                lines[seed] = run(seed)
                print(json.dumps(lines[seed]), file=log)
    return int(summarise(lines.values()) > 0)


if __name__ == "__main__":
    sys.exit(main())
