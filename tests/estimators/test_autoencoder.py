import pickle
import runpy
import subprocess
import sys

import numpy as np
import pytest
from manual import ROOT
from refitting import FAR, Sigmas, blob, is_flagged, stacked
from sklearn.base import BaseEstimator

import ld50
from ld50 import InputError, TorchAutoencoder
from ld50.core.isolation import isolated
from ld50.data.split import prepare
from ld50.detectors.fingerprint import describe, fingerprint
from ld50.engine.parallel.journal import NotResumableError, digest
from ld50.engine.registry import deploy

torch = pytest.importorskip("torch")
nn = torch.nn

ROWS = blob(64)
TRAINING = prepare(ROWS, FAR).training


def network(features=3, hidden=2):
    return nn.Sequential(nn.Linear(features, hidden), nn.Tanh(), nn.Linear(hidden, features))


def descend(module, rows):
    print("Training")
    optimiser = torch.optim.SGD(module.parameters(), 0.1)
    for batch in rows[torch.randperm(len(rows))].split(16):
        optimiser.zero_grad()
        (module(batch) - batch).square().mean().backward()
        optimiser.step()


def untrained(module, rows):
    pass


def pyod_network(seed=42):
    from pyod.models.auto_encoder import AutoEncoder

    return AutoEncoder(epoch_num=1, hidden_neuron_list=[2], random_state=seed)


class SeedsItself(BaseEstimator):
    def __init__(self):
        torch.manual_seed(0)

    def fit(self, rows):
        print("Training", file=sys.stderr)
        self.centre_ = torch.randn(3).numpy()

    def margins(self, rows):
        return np.linalg.norm(rows - self.centre_, axis=1) - 4

    def flags(self, rows):
        return self.margins(rows) > 0


def test_it_scores_as_a_plain_training_loop_does():
    torch.manual_seed(5)
    plain, rows = network(), torch.tensor(ROWS, dtype=torch.float32)
    descend(plain, rows)
    errors = (plain(rows) - rows).square().mean(dim=1).detach().numpy()
    for module in network, network(), lambda features: network(features):
        fitted = TorchAutoencoder(module, 0.1, train=descend, random_state=5).fit(ROWS)
        fitted = pickle.loads(pickle.dumps(fitted.set_params(module=None)))
        assert np.allclose(-fitted.score_samples(ROWS), errors, rtol=1e-4)
        assert ((fitted.predict(ROWS) == -1) == (errors > np.quantile(errors, 0.9))).all()


def test_the_default_training_learns_the_plane_that_the_rows_lie_in():
    rows = ROWS * [1, 1, 0.01]
    fitted = TorchAutoencoder(network, epochs=60, learning_rate=0.05, random_state=0).fit(rows)
    assert fitted.predict([[0.5, -0.5, 0], [0, 0, 2]]).tolist() == [1, -1]
    assert -fitted.score_samples(rows).mean() < 0.05


def test_weights_are_drawn_again_unless_frozen_and_the_users_module_is_kept():
    module = network()
    module[0].weight.requires_grad_(False)
    before = pickle.dumps([weights.tolist() for weights in module.parameters()])
    first, second = (
        TorchAutoencoder(module, train=untrained, random_state=seed).fit(ROWS).module_
        for seed in (1, 2)
    )
    assert first[0].weight.equal(module[0].weight)
    assert len({each[2].weight.sum().item() for each in (module, first, second)}) == 3
    assert pickle.dumps([weights.tolist() for weights in module.parameters()]) == before


def with_bare_weights():
    module = network()
    module.gain = nn.Parameter(torch.ones(3))
    return module


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        (network(), "ld50.Thresholded"),
        (TorchAutoencoder(with_bare_weights()), 'draws the weights "gain"'),
        (TorchAutoencoder(nn.Linear(3, 1)), "must rebuild its input"),
        (TorchAutoencoder(network(5)), "fails with no poison. RuntimeError: mat1"),
        (TorchAutoencoder(lambda: None), "gives None, not a torch module"),
        (TorchAutoencoder(network, train=descend, epochs=3), "epochs is unused"),
        (TorchAutoencoder(network, batch_size=0), "batch_size must be"),
    ],
)
def test_a_mistake_is_named(detector, message):
    with pytest.raises(InputError, match=message):
        ld50.audit(detector, ROWS, FAR)


@pytest.mark.parametrize(
    "build",
    [
        pyod_network,
        lambda: TorchAutoencoder(network(), train=untrained, random_state=1),
        lambda: TorchAutoencoder(network(), train=descend),
        lambda: ld50.Thresholded(network()),
        lambda: ld50.FrozenThreshold(pyod_network(), -3.0),
        SeedsItself,
    ],
)
def test_a_fit_depends_on_its_seed_alone_and_leaves_no_trace(build, capfd):
    estimator, state = build(), torch.get_rng_state()
    detector = deploy(estimator, TRAINING, 0).detector
    margins = [detector.fit(TRAINING, seed).margins(ROWS) for seed in (None, 7, 8, None, 7)]
    assert [each.tolist() for each in margins[:2]] == [each.tolist() for each in margins[3:]]
    assert len({each.tobytes() for each in margins}) == 3
    assert detector.is_random
    assert "torch" in detector.libraries
    assert torch.get_rng_state().equal(state)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("seed", "own"), [(None, 42), (7, 7)])
def test_pyods_network_is_fitted_as_its_user_would_fit_it(seed, own):
    fitted = deploy(pyod_network(), TRAINING, 0).detector.fit(TRAINING, seed).fitted.estimator
    assert fitted.threshold_ == pyod_network(own).fit(ROWS).threshold_


def test_a_run_on_pyods_network_can_be_resumed_but_not_one_on_a_module():
    assert digest(pyod_network()) == digest(pyod_network()) != digest(pyod_network(1))
    with pytest.raises(NotResumableError):
        digest(TorchAutoencoder(network()))


def test_isolation_seeds_and_restores_torch():
    state, draws = torch.get_rng_state(), []
    for seed in 1, 1, 2:
        with isolated(seed):
            draws.append(torch.rand(1).item())
    assert draws[0] == draws[1] != draws[2]
    assert torch.get_rng_state().equal(state)


def test_a_fit_that_is_the_first_to_import_torch_is_seeded_too(monkeypatch):
    class Late(Sigmas):
        def fit(self, data):
            sys.modules["torch"] = torch
            super().fit(data + torch.rand(1).item())

    monkeypatch.delitem(sys.modules, "torch")
    detector = deploy(Late(), TRAINING, 0).detector
    assert (
        detector.clean_fit.estimator.mean == detector.fit(TRAINING, None).fitted.estimator.mean
    ).all()


def test_torch_is_not_imported_unless_it_is_used():
    code = "import sys; from ld50 import *; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("wrap", [TorchAutoencoder, ld50.Thresholded])
def test_the_fingerprint_has_the_layers_but_not_the_drawn_weights(wrap):
    assert fingerprint(wrap(network())) == fingerprint(wrap(network()))
    assert fingerprint(wrap(network())) != fingerprint(wrap(network(hidden=1)))


def test_the_description_is_short():
    text = describe(TorchAutoencoder(network(), train=descend))
    assert text == "TorchAutoencoder(module=Sequential, contamination=0.02, train=descend)"
    assert describe(ld50.Thresholded(network())) == "Thresholded(model=Sequential)"


def test_the_example_finds_an_attack_that_works_on_the_real_network():
    names = runpy.run_path(str(ROOT / "examples" / "autoencoder.py"))
    report, detector = names["report"], names["detector"]
    table, finding = names["table"], report.findings[0]
    data = table[table["anomaly"] == 0].drop(columns="anomaly")
    assert is_flagged(detector, data, finding.target.decoded())
    assert not is_flagged(detector, stacked(data, finding.poison), finding.target.decoded())
    assert all(bracket.at_most for bracket in finding.brackets)


def test_a_report_on_a_network_verifies():
    detector = TorchAutoencoder(network(), 0.1, train=descend)
    report = ld50.audit(detector, ROWS, FAR, compare=False)
    assert report.weakest is not None
    assert ld50.verify(report, ROWS, detector=detector.set_params(module=network())).passed
