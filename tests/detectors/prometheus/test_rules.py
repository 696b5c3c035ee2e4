"""An alarm is what promtool says fires, for rule files as teams write them."""

import json
import tempfile
import textwrap

import numpy as np
import pandas as pd
import pytest
from rule_files import ADAPTIVE, ZSCORE, metric, needs_promtool, plain_firing, rule_file

from ld50 import InputError, PrometheusRules
from ld50.data.files.metric_names import series_name
from ld50.detectors.prometheus.watch import Timed

pytestmark = needs_promtool
MEAN, SPREAD = "avg_over_time(load[1h] offset 5m)", "stddev_over_time(load[1h] offset 5m)"
SHARED = {
    "band": [{"alert": "High", "expr": ZSCORE, "for": "10m"}],
    "recorded": [
        {"record": "load:z", "expr": f"(load - {MEAN}) / {SPREAD}"},
        {"alert": "High", "expr": "abs(load:z) > 3", "keep_firing_for": "10m"},
    ],
    "own past": [
        {"record": "ewma", "expr": "0.9 * ewma offset 5m + 0.1 * load or load"},
        "load > 1.15 * ewma",
    ],
    "subquery": ["sum(load) > 1.1 * max_over_time(sum(load)[1h:15m] offset 10m)"],
    "matching": [
        f"avg by (job) (load) > on (job) group_left 1.2 * topk(1, {MEAN}) or absent(load)"
    ],
}
ALONE = {
    "scalar": [f"load > 1.2 * scalar({MEAN})"],
    "constant": [{"record": "top", "expr": "120"}, "sum(load) > top"],
}


def spiky(seed=0, name='load{job="api"}'):
    series, rng = metric(seed=seed, name=name), np.random.default_rng(seed)
    for start in (rng.integers(15, 20), 62 + 5 * seed):
        series.iloc[start : start + 4] += [60, 150, 400, 900]
    return series


def in_one_call(path, versions, first=0):
    """Give each version's alarms from `first` on, and how many could share a test."""
    timed = [Timed.of(version) for version in versions]
    watch = PrometheusRules(path).watch(versions[0].name, timed[0])
    return [found.firing[0] for found in watch.ask(timed, first)], watch.replayer._most_copies


@pytest.mark.parametrize("kind", SHARED | ALONE)
def test_candidates_that_share_a_call_get_the_verdicts_of_the_plain_file(tmp_path, kind):
    path, versions = rule_file(tmp_path, *(SHARED | ALONE)[kind]), [spiky(0), spiky(1)[:-3]]
    expected = [plain_firing(path, version) for version in versions]
    assert (expected[0][60:-3] != expected[1][60:]).any()
    assert (PrometheusRules(path).firing(versions[0])["High"] == expected[0]).all()
    found, copies = in_one_call(path, versions, 60)
    np.testing.assert_equal(found, [alarms[60:] for alarms in expected])
    assert (copies > 1) == (kind in SHARED)


def test_groups_run_after_those_that_they_read():
    series = spiky(name='load{watch="api"}')
    expected = plain_firing(ADAPTIVE, series, alert="OutOfBand", order=["bands", "paging"])
    assert expected.any()
    assert PrometheusRules(ADAPTIVE).firing(series).to_dict("list") == {"OutOfBand": [*expected]}
    found, copies = in_one_call(ADAPTIVE, [series, series])
    np.testing.assert_equal(found, [expected, expected])
    assert copies > 1


def test_only_alerts_about_the_series_are_judged(tmp_path):
    alerts = {
        "Plain": 'load{job=~"api|web"} > 120',
        "Recorded": 'job:load{job="api"} > 200',
        "Muted": "load > 120 unless on () maintenance",
        "OtherJob": 'load{job!="api"} > 0',
        "OtherRecord": 'job:load{job="web"} > 0',
        "Watchdog": "vector(1)",
        "Down": "absent(up)",
        "Share": "load:share > 0.5",
        "HighOrDown": "load > 120 or absent(up)",
        "Newer": "up[5m] some new syntax",
    }
    records = {"job:load": "sum by (job) (load)", "load:share": "load / capacity"}
    rules = [{"record": name, "expr": expr} for name, expr in records.items()]
    path = rule_file(tmp_path, *rules, *({"alert": k, "expr": v} for k, v in alerts.items()))
    series = spiky()
    firing = PrometheusRules(path).firing(series)
    expected = {"Plain": series > 120, "Recorded": series > 200, "Muted": series > 120}
    pd.testing.assert_frame_equal(firing, pd.DataFrame(expected), check_freq=False)
    assert list(PrometheusRules(path, alerts="Muted").firing(series)) == ["Muted"]
    with pytest.raises(InputError, match=r"Share cannot be judged.*in need of capacity"):
        PrometheusRules(path, alerts=["Plain", "Share"]).firing(series)


def test_other_series_are_read_but_their_own_alerts_do_not_count(tmp_path):
    total = {"alert": "Total", "expr": "sum(load) > 300"}
    path = rule_file(tmp_path, "load / on () group_left capacity > 1.5", total)
    own, other = spiky(0, 'load{job="a.i"}'), spiky(1, 'load{job="api"}')
    others = pd.concat([own, other, metric(name="capacity")], axis=1)
    firing = PrometheusRules(path).firing(own, others)
    assert (firing["High"] == (own / others["capacity"] > 1.5)).all()
    assert (firing["Total"] == (own + other > 300)).all()


def test_rules_see_the_real_time_of_day(tmp_path):
    expr = "load > 0 and on () hour() == 9 and on () day_of_week() == 1 and timestamp(load) > 1e9"
    series = metric(start="2024-01-01 06:35").tz_localize("America/Sao_Paulo")
    firing = PrometheusRules(rule_file(tmp_path, expr)).firing(series)["High"]
    assert firing.tolist() == [True] * 5 + [False] * 75


def test_rules_can_be_evaluated_more_often_than_the_series_is_sampled(tmp_path):
    path, series = rule_file(tmp_path, "load > 500", **{"for": "2m"}), metric(10)
    series.iloc[4] = 900
    assert not PrometheusRules(path).firing(series)["High"].any()
    assert (PrometheusRules(path, interval="1m").firing(series)["High"] == (series > 500)).all()


def test_gaps_and_late_scrapes_keep_their_place_in_time(tmp_path):
    rules = PrometheusRules(rule_file(tmp_path, "load > 1.5 * load offset 1h"))
    series = metric(40)
    series.iloc[[5, 30]] = 10, 900
    series.index += pd.to_timedelta(np.random.default_rng(0).integers(0, 99, 40), "ms")
    firing = rules.firing(series.drop(series.index[8:12]))["High"]
    assert list(firing.index[firing]) == list(series.index[[17, 30]])
    series.index += pd.to_timedelta(np.random.default_rng(0).integers(0, 290, 40), "s")
    with pytest.raises(InputError, match="evenly spaced"):
        rules.firing(series)


@pytest.mark.parametrize(
    "value", ['"} 0 0\n  other{a="', "' # {{ .x }} \\", "\n got: {} 1E+00", "é\u2028😀\x00 $1"]
)
def test_a_labels_value_stays_text(tmp_path, value):
    name = series_name({"__name__": "load", "job": value})
    path, series = rule_file(tmp_path, {"alert": value, "expr": f"{name} > 120"}), spiky(name=name)
    assert (PrometheusRules(path).firing(series)[value] == (series > 120)).all()


GROUPS = "groups:\n- name: a\n  partial_response_strategy: warn\n  rules:\n  - &first\n"
GROUPS += "    alert: High\n    for: 0m\n    expr: load > 120\n    labels: {page: on, team: 7}\n"
GROUPS += "  - {<<: *first, expr: load > 500, labels: {team: 8}}\n"
RESOURCE = "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nspec:\n"
RESOURCE += textwrap.indent(GROUPS, "  ")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GROUPS.replace("\n", "\r\n"),
        f"kind: Service\nspec: {{ports: [80]}}\n---\n{RESOURCE}---\n",
        "kind: List\nitems:\n-\n" + textwrap.indent(RESOURCE, "  "),
        json.dumps({"kind": "ConfigMap", "data": {"a.yml": GROUPS, "b": "text"}}),
    ],
)
def test_rules_are_found_in_kubernetes_resources_and_folders(tmp_path, text):
    (tmp_path / "rules.yaml").write_bytes(text.encode())
    assert (PrometheusRules(tmp_path).firing(spiky())["High"] == (spiky() > 120)).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no Prometheus rules"),
        ("groups:\n- name: a\n\trules:", "line 3: this is not YAML"),
        ("groups: !!python/object/apply:os.getcwd []", "this is not YAML"),
        ("{{- if .Values.on }}\ngroups: []", "helm template"),
        (GROUPS.replace("for: 0m", "expr: up"), "line 5: .*expr is given twice"),
        (GROUPS.replace("    expr: load > 120\n", ""), "line 5: a rule needs expr"),
        (GROUPS.replace("> 120", "> ("), "line 5: High is not PromQL"),
        (GROUPS.replace("for: 0m", "fro: 5m"), "promtool cannot run these rules: .*fro"),
        (GROUPS.replace("0m", "soon"), "soon|not a duration"),
        (GROUPS.replace("alert", "record").replace("High", "high"), "has no alerts"),
        (GROUPS.replace("load", "cpu"), 'no alert depends on load{job="api"}. The rules read cpu'),
        (GROUPS.replace("load > 120", "sum_over_time(vector(1)[1d:1s]) > on () load"), "10,000"),
        ("groups:\n- {name: a, rules: [{title: High, data: []}]}", "Grafana-managed"),
    ],
)
def test_a_faulty_file_gets_one_line(tmp_path, text, cause):
    (path := tmp_path / "rules.yml").write_text(text)
    with pytest.raises(InputError, match=cause) as caught:
        PrometheusRules(path).firing(spiky())
    assert "\n" not in str(caught.value)


def test_a_series_with_no_name_is_the_only_metric_that_the_rules_read(tmp_path):
    series, path = spiky(name="Value"), rule_file(tmp_path, 'load{job="api"} > 120')
    assert PrometheusRules(path).firing(series)["High"].any()
    path = rule_file(tmp_path, 'load{job="api"} > 120', "cpu > 1")
    with pytest.raises(InputError, match=r"""names no metric.*series='load\{job="api"\}'"""):
        PrometheusRules(path).firing(series)
    with pytest.raises(InputError, match="not the name of one series"):
        PrometheusRules(path, 'load{job=~"a.*"}')


def test_no_file_is_left_whether_promtool_succeeds_or_fails(tmp_path, monkeypatch):
    (scratch := tmp_path / "odd [name]").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    assert PrometheusRules(rule_file(tmp_path, "load > 120")).firing(spiky())["High"].any()
    with pytest.raises(InputError, match="promtool cannot run"):
        PrometheusRules(rule_file(tmp_path, "load > 120", fro="5m")).firing(spiky())
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["odd [name]", "rules.yml"]


def test_a_missing_promtool_gets_one_line_on_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"^Prometheus rules need promtool.*apt install"):
        PrometheusRules(rule_file(tmp_path, "load > 120")).firing(spiky())


@pytest.mark.parametrize(("step", "fires"), [("5min", 2), ("1h", 1)])
def test_a_groups_own_interval_is_kept_where_the_samples_allow_it(step, fires, tmp_path):
    rule = "{alert: High, expr: load > 5, for: 3m}"
    (path := tmp_path / "r.yml").write_text(f"groups: [{{name: g, interval: 1m, rules: [{rule}]}}]")
    series = pd.Series([1.0, 9, 9, 1], pd.date_range("2024", periods=4, freq=step), name="load")
    assert PrometheusRules(path).firing(series)["High"].sum() == fires
