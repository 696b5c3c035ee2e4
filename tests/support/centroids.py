"""Windows to attack, and a centroid too plain to be wrong."""

import numpy as np

LINEAR_RULES = ("infinite", "average", "oldest")


def unit_ball(size, dimensions, seed=0, within=None):
    """A window uniform in the unit ball and a target 3 away, in a space of `within` dimensions."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(size, dimensions))
    points *= (rng.random(size) ** (1 / dimensions) / np.linalg.norm(points, axis=1))[:, None]
    axes = np.linalg.qr(rng.normal(size=(within or dimensions, dimensions)))[0].T
    return points @ axes, 3 * axes[0]


def plain_centre(rule, rows, stream, radius):
    kept, centre = [*rows], np.mean(rows, axis=0)
    for record in stream:
        if np.linalg.norm(record - centre) > radius:
            continue
        if rule == "average":
            centre = centre + (record - centre) / len(rows)
            continue
        if rule != "infinite":
            del kept[0 if rule == "oldest" else np.linalg.norm(kept - record, axis=1).argmin()]
        kept.append(record)
        centre = np.mean(kept, axis=0)
    return centre


def plain_hides(rule, rows, stream, target, radius=1.0):
    return np.linalg.norm(target - plain_centre(rule, rows, stream, radius)) <= radius
