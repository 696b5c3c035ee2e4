"""Flattening an attack's scene to the two dimensions of its picture.

A linear projection would put far rows next to the target. Here x runs along the line of attack
and |y| is the distance from that line, so distances to the target and the line stay true.
"""

import numpy as np

from ld50.core.arrays import Floats, Ints
from ld50.core.results.picture import GRID_COLUMNS, GRID_ROWS, Picture, Scene

MOST_PATH_POINTS = 200
_SAMPLE_ROWS = 500
_BLOCK_CELLS = 2**18


def picture_of(scene: Scene, finding: int) -> Picture:
    """Draw an attack's path, and the density of the data around it, on the picture's grid."""
    path, counts = _thinned(scene)
    path = path - scene.target
    blocks = np.array_split(scene.data, 1 + scene.data.size // _BLOCK_CELLS)
    distances = np.concatenate([_lengths(block - scene.target) for block in blocks])
    # Where the data begins in earnest. The very nearest row is often a stray.
    gap, farthest = np.quantile(distances, [0.05, 0.97]).tolist()
    radius = scene.radius or 0.0
    reach = max(1.4 * gap, 2 * radius)
    # Decoys far from everything would shrink the rest to a dot, so they stay out of the frame.
    framed = (_lengths(path) <= 6 * reach) | (scene.kind == "walk")
    start = _start(path[framed], radius, scene.data[distances <= gap].mean(axis=0) - scene.target)
    along = _unit(-start)
    stride = 1 + len(scene.data) // _SAMPLE_ROWS
    side = _widest_side(np.vstack([scene.data[::stride] - scene.target, path[framed]]), along)
    rows = np.vstack([_flatten(block - scene.target, along, side) for block in blocks])
    flat_path = _flatten(path, along, side)
    near = distances <= min(farthest, max(reach, 1.5 * float(_lengths(start))))
    centres = np.vstack([flat_path[framed], [0, 0]])
    corner, cell = _frame(np.vstack([rows[near], centres - radius, centres + radius]))
    return Picture(
        finding=finding,
        kind=scene.kind,
        path=tuple(
            (_short(x), _short(y), int(count))
            for (x, y), count in zip(flat_path, counts, strict=True)
        ),
        radius=scene.radius,
        left=_short(corner[0]),
        bottom=_short(corner[1]),
        cell=_short(cell),
        density=_density(np.floor((rows - corner) / cell)),
    )


def _thinned(scene: Scene) -> tuple[Floats, Ints]:
    """Keep evenly spread points of the path. Each stack stands for those skipped after it."""
    counts = np.asarray(scene.counts, dtype=np.int64)
    kept = np.unique(np.linspace(0, len(counts) - 1, MOST_PATH_POINTS).round().astype(np.int64))
    return scene.path[kept], counts[kept] if scene.kind == "walk" else np.add.reduceat(counts, kept)


def _start(path: Floats, radius: float, nearest_rows: Floats) -> Floats:
    """Find where the line of attack begins: at the path's far end, unless it hugs the target."""
    lengths = _lengths(path)
    hugs = lengths.max(initial=0) <= max(radius, float(_lengths(nearest_rows)) / 4)
    return nearest_rows if hugs else np.asarray(path[lengths.argmax()])


def _widest_side(points: Floats, along: Floats) -> Floats:
    """Find the direction across the line in which the points spread most, by power iteration."""
    across = points - np.outer(points @ along, along)
    side = _unit(across[_lengths(across).argmax()])
    for _ in range(8):
        side = _unit(_unit(across @ side) @ across)
    return side


def _flatten(points: Floats, along: Floats, side: Floats) -> Floats:
    """Give each point's place along the line of attack, and its signed distance from it."""
    x = points @ along
    across = points - np.outer(x, along)
    return np.column_stack([x, np.where(across @ side < 0, -1, 1) * _lengths(across)])


def _frame(points: Floats) -> tuple[Floats, float]:
    """Give the corner and the cell size of the least grid that holds the points with a margin."""
    low, high, shape = points.min(axis=0), points.max(axis=0), np.array([GRID_COLUMNS, GRID_ROWS])
    cell = 1.15 * float(((high - low) / shape).max()) or 1.0
    return (low + high - cell * shape) / 2, cell


def _density(squares: Floats) -> tuple[tuple[int, int, int], ...]:
    """Count the rows in each square of the grid that has any."""
    x, y = squares[((squares >= 0) & (squares < [GRID_COLUMNS, GRID_ROWS])).all(axis=1)].T
    counts = np.bincount((x * GRID_ROWS + y).astype(np.int64))
    return tuple((*divmod(k, GRID_ROWS), int(counts[k])) for k in np.flatnonzero(counts).tolist())


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))


def _unit(vector: Floats) -> Floats:
    return vector / (float(_lengths(vector)) or 1.0)


def _short(value: float) -> float:
    return float(f"{value:.5g}")
