"""HTTP traffic as rows. Requests are only read: nothing here builds or sends one."""

from ld50.data.http.messages import Request
from ld50.data.http.ngrams import ByteNgrams
from ld50.data.http.projection import TargetProjection, inliers
from ld50.data.http.traffic import read_requests

__all__ = ["ByteNgrams", "Request", "TargetProjection", "inliers", "read_requests"]
