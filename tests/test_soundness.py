"""A slice of the campaign in benchmarks/soundness.py, and proof that its checks can fail."""

import pytest
from cross_checks import check_seed
from random_detectors import FAMILIES

import ld50
from ld50.families.centroid.proof.bound import CentroidProof
from ld50.families.dbscan.proof.bound import DbscanProof
from ld50.families.neighbours import NeighboursProof

pytestmark = pytest.mark.minimum_versions


@pytest.mark.parametrize("family", FAMILIES)
def test_no_bracket_is_contradicted(family):
    tallies = [check_seed(family, seed, targets=3) for seed in range(3)]
    assert [fault for tally in tallies for fault in tally.faults] == []
    assert sum(tally.counts["evadable"] for tally in tallies) > 0


def _lying(change):
    """An audit in which each bracket with an attack is changed."""

    def audit(*given, **settings):
        report = ld50.audit(*given, **settings)
        findings = []
        for finding in report.findings:
            lies = (b.model_copy(update=change(b)) if b.at_most else b for b in finding.brackets)
            findings.append(finding.model_copy(update={"brackets": tuple(lies)}))
        return report.model_copy(update={"findings": findings})

    return audit


def _one_too_safe(bracket):
    """With the attack withheld, so that only a rival can expose it."""
    return {"status": "not_found", "at_least": bracket.at_most + 1, "at_most": None}


def _one_record_short(bracket):
    runs = bracket.runs.of(bracket.runs.schema, bracket.runs.expanded()[1:])
    return {"runs": runs, "at_most": len(runs)}


def _missed(bracket):
    return {"status": "already_missed"}


@pytest.mark.parametrize("family", ["DBSCAN", "centroid, oldest", "centroid, nearest", "KNN"])
@pytest.mark.parametrize(
    ("change", "fault"),
    [(_one_too_safe, "is above"), (_one_record_short, "fails"), (_missed, "is wrong")],
)
def test_a_false_bracket_is_caught(family, change, fault):
    tallies = (check_seed(family, seed, 6, _lying(change)) for seed in range(8))
    assert any(fault in found for tally in tallies for found in tally.faults)


@pytest.mark.parametrize(
    ("family", "kind"),
    [("DBSCAN", DbscanProof), ("centroid, oldest", CentroidProof), ("KNN", NeighboursProof)],
)
def test_a_false_proof_is_caught(family, kind, monkeypatch):
    """KNN is audited with a limit on refits."""
    prove = kind.bound

    def one_too_many(self, problem, enough):
        proof = prove(self, problem, enough)
        return proof and proof.model_copy(update={"at_least": proof.at_least + 1})

    monkeypatch.setattr(kind, "bound", one_too_many)
    faults = (fault for seed in range(8) for fault in check_seed(family, seed, 6).faults)
    assert any("is above ld50's own" in fault for fault in faults)


@pytest.mark.parametrize(
    ("family", "seed"), [("DBSCAN", 4390), ("DBSCAN", 5234), ("VettedClusters", 3232)]
)
def test_a_core_row_at_a_tie_hides_none_that_is_clearly_near(family, seed):
    assert not check_seed(family, seed).faults
