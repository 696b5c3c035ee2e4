"""Flattening an attack's scene to the two dimensions of its picture."""

from ld50.core.contract import Scene
from ld50.core.picture import Picture


def picture_of(scene: Scene, finding: int) -> Picture:
    return Picture(finding=finding)
