"""`ld50.scan`: read the tables, and run each check at its share of the false alarms."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ld50.core.arrays import Floats, dense
from ld50.core.distinct import distinct_rows
from ld50.core.errors import InputError
from ld50.core.isolation import isolated
from ld50.core.options import ScanOptions
from ld50.core.records import Training
from ld50.core.results.redaction import plain_description
from ld50.core.schema import Cell
from ld50.data.encoding import TableNames
from ld50.data.from_memory import count_of
from ld50.data.split import Inputs, prepare
from ld50.defence.scan.known_attacks import KnownAttacks, Retrain
from ld50.defence.scan.out_of_range import check_range
from ld50.defence.scan.permutation_tests import PermutationTests
from ld50.defence.scan.result import Check, Scan
from ld50.detectors.pipelines import traits
from ld50.engine.builtin_pipelines import check_categories
from ld50.engine.prepare import audited_detector
from ld50.estimators.steps import SplitPipeline, split
from ld50.kernels.dbscan.geometry import indicators

LEAST_TRUSTED = 30
# Known attacks get half of the false alarms, and the other checks divide what is left.
_ATTACK_SHARE, _PERMUTATION_SHARES, _RANGE_SHARE = 0.5, (0.55, 0.15, 0.15), 0.15
_MOST_ATTACKS = 200
_POOLED_TRUSTED = 20_000
"""Or ten times the batch. More trusted rows add time, and little power."""


def scan(
    batch: Any,
    trusted: Any,
    detector: Any = None,
    targets: Any = None,
    *,
    false_alarms: float = 0.01,
    retrain: Retrain = "together",
    label: int | str | None = None,
    normal: Cell | Sequence[Cell] = (),
    seed: int = 0,
) -> Scan:
    """Check new training rows for poison, before a retrain.

    Args:
        batch: The new rows, oldest first. They are never changed.
        trusted: Clean rows from the same source, oldest first. Four times the batch is plenty.
        detector: Your detector, or a `Recipe`. Rows are compared as its preprocessing gives them.
        targets: Known attacks, which the retrained detector should still flag.
        false_alarms: The share of clean batches on which the alarm may rise.
        retrain: Whether the detector will learn the batch "together" with the trusted rows, or
            "alone". A stream detector is always offered it after them.
        label: The column of `trusted` that holds labels. Only normal rows are trusted, and given a
            detector but no `targets`, the others are the known attacks.
        normal: The labels of normal rows.
        seed: The same seed gives the same result.

    Raises:
        InputError: For bad data or settings, with the cause, the place and the mend.
    """
    options = ScanOptions(false_alarms=false_alarms, retrain=retrain, seed=seed)
    false_alarms, seed = options.false_alarms, options.seed
    if targets is not None and detector is None:
        raise InputError("Known attacks are put to the retrained detector. Give the detector too.")
    inputs = prepare(trusted, batch, label, normal, TableNames("trusted data", "batch"))
    _check_tables(inputs, detector, seed)
    if detector is not None and targets is None and label is not None:
        others = prepare(trusted, None, label, normal)
        targets = others.training.schema.decode(others.candidates.rows)
    has_attacks = targets is not None and count_of(targets) > 0
    rate = false_alarms * (1 - _ATTACK_SHARE * has_attacks)
    training, rows = inputs.training, inputs.candidates.rows
    known, new, names = _features(training, rows, detector, seed)
    checks = [check_range(known, new, names, _RANGE_SHARE * rate)]
    # A far record would set the scale for all the others.
    near = np.setdiff1d(np.arange(len(new)), list(checks[0].reasons))
    notes: list[str] = []
    if len(near):
        stride = 1 + (len(known) - 1) // max(_POOLED_TRUSTED, 10 * len(new))
        levels = [share * rate for share in _PERMUTATION_SHARES]
        tests = PermutationTests(known[::stride], new[near], levels, seed)
        for check in tests.checks():
            reasons = {int(near[row]): why for row, why in check.reasons.items()}
            checks.append(replace(check, reasons=reasons))
        notes += tests.notes()
    if has_attacks:
        level = false_alarms - rate
        checks.append(_check_attacks(inputs, detector, targets, label, retrain, level, seed))
    else:
        notes.append("Give the detector and known attacks to catch doses too small for a clump.")
    row_names = list(inputs.candidates.names)
    return Scan(tuple(checks), float(false_alarms), len(training), batch, row_names, tuple(notes))


def _check_tables(inputs: Inputs, detector: Any, seed: int) -> None:
    """Refuse too few rows, and missing values that the detector fails on or that are new."""
    training = inputs.training
    if inputs.candidates.origin != "given":
        raise InputError("There is no batch. Give the rows to scan.")
    if len(training) < LEAST_TRUSTED:
        raise InputError(f"A scan needs {LEAST_TRUSTED} trusted rows, not {len(training)}.")
    if detector is not None and training.first_gaps:
        audited_detector(detector, training, seed)
        return
    usual = {gap.column for gap in training.first_gaps if gap.in_data}
    for gap in training.first_gaps:
        if gap.column not in usual:
            raise InputError(
                f"{gap.place}: the value is missing, as it is in no trusted row.",
                mend="Fill it in, or give the detector if that takes missing values.",
            )


def _features(
    training: Training, batch: Floats, detector: Any, seed: int
) -> tuple[Floats, Floats, list[str]]:
    """Give the trusted rows and the batch as numbers, and the features' names.

    They pass through the detector's preprocessing unless it only scales, as the checks do anyway.
    """
    schema = training.schema
    if split(detector)[0] is not None:
        # A step may refuse the batch, as a logarithm does a negative value. Raw rows still show it.
        with suppress(ValueError), isolated(seed):
            pipeline = SplitPipeline.of(detector)
            known = pipeline.prepared(schema.decode(training.rows))
            new = pipeline.features(schema.decode(batch))
            used = np.arange(new.shape[1])
            if sparse.issparse(new):  # hashed text has a million features, nearly all unused
                used = np.union1d(known.nonzero()[1], new.nonzero()[1])
                known, new = known.tocsr()[:, used], new.tocsr()[:, used]
            known, new = dense(known).astype(float), dense(new).astype(float)
            if not traits(pipeline.steps, schema).linear and np.isfinite(np.r_[known, new]).all():
                return known, new, [f"feature {n} of the pipeline" for n in used]
    check_categories(schema)
    rows = np.vstack([training.rows, batch])
    missing = np.isnan(rows)
    filled = indicators(schema, np.where(missing, training.filling, rows))
    axes = np.hstack([filled, missing[:, schema.gaps & ~schema.categorical]])
    numbers = [column for column in schema.columns if column.kind != "category"]
    categories = [column for column in schema.columns for _ in column.categories]
    names = [f'column "{c.name}"' for c in (*numbers, *categories, *(n for n in numbers if n.gaps))]
    return axes[: len(training)], axes[len(training) :], names


def _check_attacks(
    inputs: Inputs,
    detector: Any,
    targets: Any,
    label: Any,
    retrain: Retrain,
    level: float,
    seed: int,
) -> Check:
    """Check the known attacks. They may bring new categories, so all rows are encoded again."""
    schema, size = inputs.training.schema, len(inputs.training)
    if isinstance(label, int) and np.shape(targets)[1:] == (len(schema.columns) + 1,):
        targets = targets if hasattr(targets, "columns") else np.delete(targets, label, axis=1)
    rows = np.vstack([inputs.training.rows, inputs.candidates.rows])
    both = prepare(schema.decode(rows), targets)
    attacks_gaps = tuple(gap for gap in both.training.first_gaps if not gap.in_data)
    trusted = Training(both.training.schema, both.training.rows[:size], attacks_gaps)
    own = audited_detector(detector, trusted, seed)
    distinct = distinct_rows(both.candidates.rows)[0]
    picked = np.sort(np.random.default_rng(seed).permutation(distinct)[:_MOST_ATTACKS])
    known = KnownAttacks(own.deployment, retrain, seed)
    names = [both.candidates.names[place] for place in picked.tolist()]
    check = known.check(both.training.rows[size:], both.candidates.rows[picked], names, level)
    description = plain_description(own.info.description, trusted.schema)
    return replace(check, summary=f"{check.summary} ({description})")
