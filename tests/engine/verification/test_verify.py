import copy
import json
from functools import reduce
from operator import getitem

import pytest
from audited import DBSCAN as SETTINGS
from audited import blob_and_attacks, write_files
from sklearn.cluster import DBSCAN

import ld50
from ld50.cli import main


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    write_files(folder)
    files = [str(folder / "train.csv"), "--targets", str(folder / "attacks.csv")]
    assert (
        main(["audit", *files, *SETTINGS, "--goal", "join", "--json", str(folder / "r.json"), "-q"])
        == 0
    )
    return json.loads((folder / "r.json").read_text())


@pytest.fixture
def stored(audited):
    return copy.deepcopy(audited)


@pytest.fixture
def verdict(tmp_path):
    def of(stored, **options):
        (tmp_path / "edited.json").write_text(json.dumps(stored))
        return ld50.verify(tmp_path / "edited.json", **options)

    return of


def edit(stored, **fields):
    """The last finding and its first bracket alike, as a careful editor would."""
    finding = stored["findings"][-1]
    finding.update(fields)
    finding["brackets"][0].update(fields, poison=None)
    return finding


@pytest.mark.parametrize("search", [True, False])
def test_an_honest_report_holds(stored, verdict, search):
    result = verdict(stored, search=search)
    assert result, result
    assert (result.attacks, result.proofs) == (6, 12)


@pytest.mark.parametrize("recount", [False, True])
def test_a_removed_poison_row_is_caught(stored, verdict, recount):
    poison = stored["findings"][-1]["poison"]
    poison.remove(max(poison, key=lambda run: run["count"]))
    if recount:
        edit(stored, at_most=sum(run["count"] for run in poison), at_least=1, proof=None)
    (problem,) = verdict(stored, search=False).problems
    assert ("does not hide the target" if recount else "but the poison has") in problem


def test_a_raised_bound_is_caught(stored, verdict):
    finding = stored["findings"][-1]
    raised = finding["at_least"] + 1
    edit(stored, at_least=raised, proof=finding["proof"] | {"at_least": raised})
    assert f"at_least is {raised}, but only {raised - 1}" in str(verdict(stored, search=False))


def test_padded_poison_is_caught(stored, verdict):
    finding = stored["findings"][-1]
    finding["poison"][0]["count"] += 100
    edit(stored, at_most=finding["at_most"] + 100)
    assert not verdict(stored)


def test_a_deleted_attack_is_caught(stored, verdict):
    edit(stored, status="not_found", at_most=None, poison=None, routes=[])
    assert (
        "findings[2].status is 'not_found', but should be 'evadable'." in verdict(stored).problems
    )


@pytest.mark.parametrize("recount", [False, True])
@pytest.mark.parametrize("place", [0, 2])
def test_a_removed_finding_is_caught(stored, verdict, place, recount):
    del stored["findings"][place]
    if recount:
        stored["selection"].update(chosen=2, candidates=2)
    assert verdict(stored, search=False).problems


def numbers_in(value, path=()):
    """The first and the last of each list stand for the others."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from numbers_in(item, (*path, key))
    elif isinstance(value, list):
        for place in sorted({0, len(value) - 1}) if value else ():
            yield from numbers_in(value[place], (*path, place))
    elif type(value) in (int, float):
        yield path


def test_every_edited_figure_is_caught(audited, verdict):
    # With these changed, the report is still true: it is that of an audit with other settings.
    idle = {("seed",), ("options", "max_targets"), ("detector", "recipe", "false_alarms")}
    paths = [p for p in numbers_in(audited) if p not in idle and p[:2] != ("findings", 0)]
    assert len(paths) > 50
    for *parents, last in paths:
        stored = copy.deepcopy(audited)
        holder = reduce(getitem, parents, stored)
        holder[last] += 1 if isinstance(holder[last], int) else 0.001
        try:
            result = verdict(stored)
        except ld50.InputError:
            continue
        assert not result, (*parents, last)


@pytest.mark.parametrize("name", ["data", "targets"])
def test_a_changed_file_is_caught(stored, verdict, tmp_path, name):
    write_files(tmp_path)
    path = tmp_path / ("train.csv" if name == "data" else "attacks.csv")
    assert verdict(stored, **{name: path})
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "has changed since the audit" in str(verdict(stored, **{name: path}))


def test_files_are_found_beside_the_report(stored, verdict, tmp_path):
    stored["data"]["source"]["path"] = "train.csv"
    with pytest.raises(ld50.InputError, match="Give it with data"):
        verdict(stored)
    write_files(tmp_path)
    assert verdict(stored)


@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: frame.to_numpy()])
def test_an_audit_in_memory_is_verified_without_its_detector(convert, tmp_path):
    data, attacks = map(convert, blob_and_attacks())
    report = ld50.audit(DBSCAN(0.6, min_samples=8), data, attacks)
    assert ld50.verify(report, data, attacks)
    assert "report's own" in str(ld50.verify(report, data))
    write_files(tmp_path)
    assert ld50.verify(report, tmp_path / "train.csv")
    assert not ld50.verify(report, data + 1e-9, attacks)
    assert not ld50.verify(report, data, attacks + 0.01, search=False)
    assert not ld50.verify(report, data, detector=DBSCAN(0.6, min_samples=9))


def test_a_report_cannot_name_code(stored, verdict, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    stored["detector"]["recipe"]["name"] = f"{tmp_path / 'own.py'}:build"
    with pytest.raises(ld50.InputError, match="no detector"):
        verdict(stored)
    assert not (tmp_path / "ran").exists()


def test_another_release_is_held_only_to_its_doses(stored, verdict):
    stored["findings"][-1]["brackets"][1]["refits"] += 1
    assert not verdict(stored)
    stored["versions"]["ld50"] = "0.1.0"
    assert "other figures were not checked" in str(result := verdict(stored))
    assert result
    finding = stored["findings"][-1]
    max(finding["poison"], key=lambda run: run["count"])["count"] += 1
    edit(stored, at_most=finding["at_most"] + 1, poison=finding["poison"])
    assert "a smaller attack works" in verdict(stored).problems[0]
