"""Whole nearest-out audits: the paper's attack, the best one and the proof, per window point."""

import argparse
import time

import numpy as np
from centroid_windows import unit_ball

import ld50

# The window, the dimensions of the data, those of the space, and the number of data sets.
SMALL = [
    *((100, dimensions, dimensions, 10) for dimensions in (2, 4, 8, 16, 32, 100)),
    (100, 2, 32, 10),
    (1000, 2, 2, 3),
]
LARGE = [(10_000, 10, 10, 1), (1000, 2000, 2000, 1)]


def row(size: int, dimensions: int, within: int, repeats: int) -> str:
    detector, findings, start = ld50.OnlineCentroid("nearest", radius=1.0), [], time.process_time()
    for seed in range(repeats):
        window, target = unit_ball(size, dimensions, within, seed)
        findings += ld50.audit(detector, window, [target]).findings
    seconds = (time.process_time() - start) / repeats
    counts = [(f.figures["paper"].value, f.at_most, f.at_least) for f in findings]
    greedy, best, proved = np.mean(counts, axis=0) / size
    routes = ", ".join(sorted({finding.routes[0].name for finding in findings}))
    proofs = ", ".join(sorted({finding.proof.name for finding in findings if finding.proof}))
    shape = f"{dimensions:,}" if dimensions == within else f"{dimensions} in {within}"
    return (
        f"| {size:,} | {shape} | {greedy:.2f} | {best:.2f} | {routes} | {proved:.2f} | {proofs} "
        f"| {seconds:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="the long and the wide window")
    row(20, 2, 3, 1)  # loads the kernels
    print("| N | Dimensions | Greedy | At most | Route | At least | Proof | Seconds |")
    print("| --- " * 8 + "|")
    for case in LARGE if parser.parse_args().large else SMALL:
        print(row(*case), flush=True)


if __name__ == "__main__":
    main()
