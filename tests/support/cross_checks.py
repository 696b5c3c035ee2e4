"""One seed's random audits, with every bracket checked outside ld50."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from random_detectors import FAMILIES, Stream
from random_tables import Limits, narrowed
from rival_attacks import least_on_grid, rivals

import ld50

BUDGET = 60
_SEARCHED = ("KNN", "HBOS", "generic", "FrozenThreshold", "Partitioned", "RangeChecked")


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)


def check_seed(family, seed, targets=16, audit=ld50.audit):
    """Two audits of one detector: under a threat, and under a narrower one."""
    rng, tally = np.random.default_rng([seed, *family.encode()]), Tally()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        judge = FAMILIES[family](rng, targets)
        share = rng.choice([1, 1, 1, 1, 0.5, 0.8]) if isinstance(judge, Stream) else 1
        in_range = rng.random() < (0.8 if family == "HBOS" else 0.1)
        wide = ld50.Threat(budget=BUDGET, share=share, in_range=in_range)
        brackets = [[] for _ in judge.tables.targets]
        for threat in wide, narrowed(rng, judge.tables, wide):
            for place, found in enumerate(_brackets(audit, family, judge, threat, tally)):
                brackets[place] += found
        attacks = [[_poison(judge, bracket) for bracket in own] for own in brackets]
        others = [poison for own in attacks for poison in own if len(poison)]
        for place, target in enumerate(judge.tables.targets):
            known = [poison for poison in attacks[place] if len(poison)] + others
            own = list(zip(brackets[place], attacks[place], strict=True))
            for bracket, poison in own:
                limits = Limits(judge.tables, bracket.threat, target)
                faults = [*_claim_faults(judge, target, bracket, poison, limits, tally.counts)]
                faults += _wider_needs_more(bracket, own)
                if bracket.at_least > 1:
                    tally.counts["proofs"] += 1
                    faults += _beaten_by_ld50(bracket, limits, own)
                    faults += _beaten(rng, judge, target, bracket, limits, known, tally.counts)
                where = f"target {place}, {bracket.goal}, {bracket.threat.describe()}"
                tally.faults += [f"{where}: {fault}" for fault in faults]
    return tally


def _brackets(audit, family, judge, threat, tally):
    tables = judge.tables
    try:
        report = audit(
            judge.detector,
            tables.table(tables.rows),
            tables.table(tables.targets),
            threat=threat,
            cluster=judge.cluster,
            max_refits=12 if family in _SEARCHED else None,
        )
    except ld50.InputError:
        tally.counts["refused"] += 1
        return []
    except Exception as error:
        tally.faults.append(f"{threat.describe()}: {error!r}")
        return []
    return [finding.brackets for finding in report.findings]


def _poison(judge, bracket):
    return judge.tables.floats(bracket.poison) if bracket.at_most else judge.tables.rows[:0]


def _claim_faults(judge, target, bracket, poison, limits, counts):
    counts["cases"] += 1
    counts[bracket.status] += 1
    if bracket.refuted:
        yield f"{bracket.refuted} is above ld50's own {bracket.at_most}"
    if bracket.status == "unstable":
        return
    missed = judge.verdicts(target, poison[:0], bracket.goal, bracket.threat)
    if not all(missed) if bracket.status == "already_missed" else any(missed):
        yield f"the status {bracket.status} is wrong"
    if bracket.status != "evadable":
        return
    if len(poison) != bracket.at_most or not limits.allow(poison):
        yield "the attack is not valid"
    if not all(judge.verdicts(target, poison, bracket.goal, bracket.threat)):
        yield f"the attack of {bracket.at_most} by {bracket.routes[0].name} fails"


def _wider_needs_more(bracket, own):
    """Than the same threat in range, in this audit or the other. Limits on refits excuse it."""
    in_range = bracket.threat.model_copy(update={"in_range": True})
    for other, _ in own:
        comparable = (other.goal, other.threat) == (bracket.goal, in_range) and other.at_most
        if comparable and not bracket.cut_short and other.at_most < (bracket.at_most or np.inf):
            yield f"it needs {bracket.at_most}, but {other.at_most} in range"


def _beaten_by_ld50(bracket, limits, own):
    """By its attacks under other threats or for the harder goal, which are each replayed."""
    for other, poison in own:
        answers = bracket.goal in (other.goal, "unflagged")
        if answers and 0 < len(poison) < _needed(bracket) and limits.allow(poison):
            yield f"{bracket.proof} is above ld50's {len(poison)} under {other.threat.describe()}"


def _beaten(rng, judge, target, bracket, limits, known, counts):
    for name, rows in rivals(rng, judge, target, bracket, limits, known):
        if rows is not None and not limits.allow(poison := limits.nearest(rows)):
            continue
        counts["rivals"] += 1
        if rows is None:  # a search that found nothing
            continue
        try:
            works = any(judge.verdicts(target, poison, bracket.goal, bracket.threat))
        except ValueError:  # poison that the detector refuses hides nothing
            continue
        if works:
            yield f"{bracket.proof} is above {len(poison)} records, {name}"
    if (least := least_on_grid(judge, target, bracket, limits)) is not None:
        counts["exhaustive"] += 1
        if least < _needed(bracket):
            yield f"{bracket.proof} is above {least} records on a grid"


def _needed(bracket):
    return np.inf if bracket.proof.impossible else bracket.at_least
