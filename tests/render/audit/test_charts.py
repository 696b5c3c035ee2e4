import matplotlib
import numpy as np
from made_reports import full_report, report_with


def lines_of(figure):
    return {line.get_label(): line for line in figure.axes[0].lines}


def share_at(line, records):
    return line.get_ydata()[np.searchsorted(line.get_xdata(), records, side="right") - 1]


def test_the_curves_count_the_flagged_targets():
    report = report_with((0, 0), (2, 4), (3, 9), (9, 9), (20, None))
    lines = lines_of(report.charts()["dose-response"])
    doses = (1, 3, 4, 9, 20)
    assert [share_at(lines["Attacks found"], n) for n in doses] == [0, 0, 0.25, 0.75, 0.75]
    assert [share_at(lines["Proved limit"], n) for n in doses] == [0, 0.5, 0.5, 0.75, 1]


def test_no_proof_draws_no_proved_limit():
    assert "Proved limit" not in lines_of(report_with((1, 5)).charts()["dose-response"])


def test_figures_save_and_leave_the_users_style_alone(tmp_path):
    before = dict(matplotlib.rcParams)
    charts = full_report(5).charts()
    assert list(charts) == [
        "dose-response",
        "dose-response: join a cluster, any value",
        "attack",
        "curve: alarms",
    ]
    charts["attack"].savefig(tmp_path / "attack.png")
    assert (tmp_path / "attack.png").stat().st_size > 5000
    assert dict(matplotlib.rcParams) == before
