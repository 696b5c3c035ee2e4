"""How much poisoned training data defeats your anomaly detector?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ld50.core.results.base import Result, View

if TYPE_CHECKING:
    from ld50.core.contract import Attack as Attack
    from ld50.core.contract import Detector as Detector
    from ld50.core.contract import Model as Model
    from ld50.core.contract import Proof as Proof
    from ld50.core.errors import InputError as InputError
    from ld50.core.evaluator import Evaluator as Evaluator
    from ld50.core.problem import Problem as Problem
    from ld50.core.recipe import Recipe as Recipe
    from ld50.core.results.findings import Bound as Bound
    from ld50.core.results.findings import Bracket as Bracket
    from ld50.core.results.findings import Finding as Finding
    from ld50.core.results.report import Report as Report
    from ld50.core.results.report import load_report as load_report
    from ld50.core.source import ReadOptions as ReadOptions
    from ld50.core.threat import Threat as Threat
    from ld50.data.files import read_table as read_table
    from ld50.data.files import read_tables as read_tables
    from ld50.data.http import ByteNgrams as ByteNgrams
    from ld50.data.http import TargetProjection as TargetProjection
    from ld50.data.http import inliers as inliers
    from ld50.data.http import read_requests as read_requests
    from ld50.data.series import SeriesFeatures as SeriesFeatures
    from ld50.data.series import read_series as read_series
    from ld50.data.series import yahoo_stand_in as yahoo_stand_in
    from ld50.defence.harden.result import Hardening as Hardening
    from ld50.defence.harden.result import Option as Option
    from ld50.defence.harden.run import harden as harden
    from ld50.defence.scan.result import Scan as Scan
    from ld50.defence.scan.run import scan as scan
    from ld50.engine.audit import AuditInterrupted as AuditInterrupted
    from ld50.engine.audit import audit as audit
    from ld50.engine.gate import Gate as Gate
    from ld50.engine.gate import gate as gate
    from ld50.engine.registry import register as register
    from ld50.engine.verify import Verification as Verification
    from ld50.engine.verify import verify as verify
    from ld50.estimators.frozen_threshold import FrozenThreshold as FrozenThreshold
    from ld50.estimators.leashed_centroid import LeashedCentroid as LeashedCentroid
    from ld50.estimators.online_centroid import OnlineCentroid as OnlineCentroid
    from ld50.estimators.partitioned import Partitioned as Partitioned
    from ld50.estimators.range_checked import RangeChecked as RangeChecked
    from ld50.estimators.range_checked import ranges_of as ranges_of
    from ld50.estimators.retrained import Retrained as Retrained
    from ld50.estimators.rollback_centroid import RollbackCentroid as RollbackCentroid
    from ld50.estimators.vetted_clusters import VettedClusters as VettedClusters

# Imported on first use, so that `ld50 --help` does not load the numeric stack.
_HOMES = {
    "Attack": "core.contract",
    "AuditInterrupted": "engine.audit",
    "Bound": "core.results.findings",
    "Bracket": "core.results.findings",
    "ByteNgrams": "data.http",
    "Detector": "core.contract",
    "Evaluator": "core.evaluator",
    "Finding": "core.results.findings",
    "FrozenThreshold": "estimators.frozen_threshold",
    "Gate": "engine.gate",
    "Hardening": "defence.harden.result",
    "InputError": "core.errors",
    "LeashedCentroid": "estimators.leashed_centroid",
    "Model": "core.contract",
    "OnlineCentroid": "estimators.online_centroid",
    "Option": "defence.harden.result",
    "Partitioned": "estimators.partitioned",
    "Problem": "core.problem",
    "Proof": "core.contract",
    "RangeChecked": "estimators.range_checked",
    "ReadOptions": "core.source",
    "Recipe": "core.recipe",
    "Report": "core.results.report",
    "Retrained": "estimators.retrained",
    "RollbackCentroid": "estimators.rollback_centroid",
    "Scan": "defence.scan.result",
    "SeriesFeatures": "data.series",
    "TargetProjection": "data.http",
    "Threat": "core.threat",
    "Verification": "engine.verify",
    "VettedClusters": "estimators.vetted_clusters",
    "audit": "engine.audit",
    "gate": "engine.gate",
    "harden": "defence.harden.run",
    "inliers": "data.http",
    "load_report": "core.results.report",
    "ranges_of": "estimators.range_checked",
    "read_requests": "data.http",
    "read_series": "data.series",
    "read_table": "data.files",
    "read_tables": "data.files",
    "register": "engine.registry",
    "scan": "defence.scan.run",
    "verify": "engine.verify",
    "yahoo_stand_in": "data.series",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ld50' has no attribute {name!r}")
    return getattr(import_module(f"ld50.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _render(result: Result, view: View) -> Any:
    from ld50.render.views import render

    return render(result, view)


Result.renderer = _render
