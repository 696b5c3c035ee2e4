import numpy as np
import pytest
from defended import DENSE, ROWS, TARGET, found, hides
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50 import RangeChecked

pytestmark = pytest.mark.filterwarnings("error:The proof")


def test_a_range_check_stops_stretch_but_not_what_fits_inside():
    scaled = make_pipeline(StandardScaler(), DBSCAN(0.8, min_samples=6))
    assert found(scaled).at_most == 1
    assert found(RangeChecked(scaled, {0: (-1e6, 1e6)})).at_most == 1
    checked = RangeChecked(scaled, {0: (-1, 4), 1: (-1, 1)})
    finding = found(checked)
    assert finding.at_most > 1
    assert hides(checked, finding.poison)


def test_a_target_out_of_range_cannot_be_hidden():
    checked = RangeChecked(DENSE, ld50.ranges_of(ROWS))
    assert found(checked).proof.impossible
    assert not hides(checked, np.tile(TARGET, (50, 1)))


def test_rows_out_of_range_do_not_shift_a_target_among_the_data():
    rows = np.vstack([[[99.0, 0]], ROWS, [TARGET]])
    findings = ld50.audit(RangeChecked(DENSE, {0: (-9, 9)}), rows, compare=False).findings
    assert {f.position: f.at_most for f in findings} == {0: None, 211: 5}
