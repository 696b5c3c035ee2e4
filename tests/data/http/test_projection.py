import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from ld50 import InputError
from ld50.data.http import TargetProjection, inliers


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_two_percent_farthest_from_the_mean_go(form):
    rows = np.random.default_rng(0).normal(size=(350, 4))
    farthest = np.argsort(np.linalg.norm(rows - rows.mean(0), axis=1))[-7:]
    assert np.flatnonzero(~inliers(form(rows))).tolist() == sorted(farthest)
    assert inliers(form(rows), 0).all()


@pytest.mark.parametrize("shape", [(30, 80), (80, 30)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_projection_keeps_pcas_axes_and_all_of_each_target(shape, form):
    rng = np.random.default_rng(1)
    normal = 3 + rng.normal(size=shape) * 0.8 ** np.arange(shape[1])
    targets = rng.normal(size=(2, shape[1]))
    pca = PCA(0.95).fit(normal)

    projection = TargetProjection(form(targets)).fit(form(normal))

    axes = projection.components_
    assert axes @ axes.T == pytest.approx(np.eye(pca.n_components_ + 2), abs=1e-9)
    assert abs(np.sum(axes[:-2] * pca.components_, axis=1)) == pytest.approx(1)
    assert projection.transform(form(normal)).var(0).sum() >= 0.95 * normal.var(0).sum()
    back = projection.inverse_transform(projection.transform(form(targets)))
    assert back == pytest.approx(targets)


def test_no_axis_is_made_of_rounding_error():
    normal = np.outer(np.arange(9.0), [0.1, 0.2, 0.7]) + 0.3
    assert len(TargetProjection(normal[:2] * 1, variance=1).fit(normal).components_) == 1
    assert len(TargetProjection([[1, 0, 0]]).fit([[0.1, 0.2, 0.7]] * 7).components_) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: inliers([[1.0]], 1), "share of outliers"),
        (lambda: inliers([[np.nan]]), "NaN"),
        (lambda: TargetProjection([[1.0]], 95).fit([[0.0]]), "variance"),
        (lambda: TargetProjection([[1.0, 2.0]]).fit([[0.0]]), "2 columns"),
        (lambda: TargetProjection([[1.0]]).fit([[1.0], [1.0]]), "all equal"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
