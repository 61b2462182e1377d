"""The directions that a search tells apart on an array that takes weights."""

import math
from functools import cached_property, lru_cache

import numpy as np

from sdrsearch.beams import compiled
from sdrsearch.beams.beam import Complex, Indices, Real
from sdrsearch.beams.geometry import PlanarArray
from sdrsearch.errors import InputError

MAX_DIRECTIONS = 2**18
MAX_RESPONSES = 2**27  # 1 GiB
_BATCH_VALUES = 2**18
_MOST_ELEMENTS_KEPT = 256
_SECTOR_LOADING = 10.0


class Grid:
    """Directions about 1/`points_per_beam` of a beam apart, and the array's response to them.

    The response separates into rows and columns, so no elements × directions matrix is built.
    It has unit norm, so an ideal beam reads 1 from the direction at which it points.
    """

    def __init__(
        self, array: PlanarArray, points_per_beam: float, angles_deg: Real | None = None
    ) -> None:
        self.array = array
        planar = array.rows > 1
        step_u, step_v = (
            1 / (count * array.spacing * points_per_beam) for count in (array.columns, array.rows)
        )
        if angles_deg is None:
            high = np.array([array.max_angle_deg, array.max_angle_deg * planar])
            low = -high
        else:
            if np.abs(angles_deg).max() > 90:
                raise InputError(
                    f"angles_deg reaches {np.abs(angles_deg).max():g}; an array's angles are "
                    "degrees from broadside, from -90 to 90"
                )
            low, high = angles_deg.min(axis=0), angles_deg.max(axis=0)
        if angles_deg is not None and not planar:
            u = _subdivided(np.unique(angles_deg[:, 0]), step_u)
        else:
            ends = np.outer(
                np.sin(np.radians([low[0], high[0]])),
                np.cos(np.radians([low[1], high[1], np.clip(0, low[1], high[1])])),
            )
            u = _spanning(ends.min(), ends.max(), step_u)
        lowest, highest = np.sin(np.radians([low[1], high[1]]))
        v = _spanning(lowest, highest, step_v) if planar else np.zeros(1)
        if len(u) * len(v) > MAX_DIRECTIONS:
            raise InputError(
                f"the search needs {len(u) * len(v)} directions, over the limit of "
                f"{MAX_DIRECTIONS}; narrow the angles or allow more loss"
            )
        if max(array.columns * len(u), array.rows * len(v)) > MAX_RESPONSES:
            raise InputError(
                f"{array.elements} elements in {len(u) * len(v)} directions are over the limit of "
                f"{MAX_RESPONSES} values; narrow the angles or allow more loss"
            )
        self._u, self._v = u, v

        cos_elevation = np.sqrt(np.maximum(1 - v[:, None] ** 2, 1e-12))
        azimuth = np.degrees(np.arcsin(np.clip(u / cos_elevation, -1, 1)))
        elevation = np.broadcast_to(np.degrees(np.arcsin(v))[:, None], azimuth.shape)
        inside = np.ones(azimuth.shape, bool)
        if planar:
            reach = cos_elevation * np.sin(np.radians([low[0], high[0]]))
            inside = (u >= reach[:, :1] - step_u / 2) & (u <= reach[:, 1:] + step_u / 2)
        self._kept = np.flatnonzero(inside)
        turns = array.spacing * np.stack(np.meshgrid(u, v), axis=-1)[inside]
        self.turns: Real = turns.T.astype(np.float32, order="C")
        """Of phase from one element to the next, across and up."""
        self.directions_deg = np.column_stack([azimuth[inside], elevation[inside]])
        # Equal angles are equally likely, and a step in sine spans more of them off broadside.
        width = np.gradient(azimuth, axis=1) / np.maximum(cos_elevation, 0.2)
        prior = np.maximum(width[inside], 1e-3 * width.max())
        self.prior: Real = prior / prior.sum()

    @cached_property
    def _across(self) -> Complex:
        return _phases(self.array.columns, self.array.spacing, self._u)

    @cached_property
    def _up(self) -> Complex:
        return _phases(self.array.rows, self.array.spacing, self._v)

    @cached_property
    def tables(self) -> tuple[Complex, Complex, Indices]:
        """The response along a row and along a column, by sine, and the pairs of sines kept."""
        return self._across.T, self._up.T, self._kept

    def vectors(self, which: Indices) -> Complex:
        """The array's response to some directions: (directions, elements)."""
        responses: Complex = compiled.weights.vectors(*self.tables, which)
        return responses

    def respond(self, weights: Complex) -> Complex:
        """wᴴa for each row of `weights` and every direction."""
        conjugate: Complex = np.conjugate(weights, dtype=np.complex64)
        if self.array.rows == 1:
            heard: Complex = conjugate.dot(self._across)
            return heard
        by_row = conjugate.reshape(-1, self.array.rows, self.array.columns) @ self._across
        whole = (self._up.T @ by_row).reshape(*weights.shape[:-1], -1)
        return whole.take(self._kept, axis=-1)

    def combine(self, amounts: Complex) -> Complex:
        """Σ amount·a over directions, for each row of `amounts`."""
        if self.array.rows == 1:
            return amounts @ self._across.T
        shape = (self._up.shape[1], self._across.shape[1])
        whole = np.zeros((*amounts.shape[:-1], shape[0] * shape[1]), np.complex64)
        whole[..., self._kept] = amounts
        summed = self._up @ (whole.reshape(-1, *shape) @ self._across.T)
        return np.asarray(summed.reshape(*amounts.shape[:-1], -1))


def grid_of(array: PlanarArray, points_per_beam: float, angles_deg: Real | None) -> Grid:
    """Trials make one search after another on the same array, so the last grids are kept."""
    if array.elements > _MOST_ELEMENTS_KEPT:
        return Grid(array, points_per_beam, angles_deg)
    return _kept_grid(array, points_per_beam, None if angles_deg is None else angles_deg.tobytes())


@lru_cache(maxsize=2)
def _kept_grid(array: PlanarArray, points_per_beam: float, angles: bytes | None) -> Grid:
    angles_deg = None if angles is None else np.frombuffer(angles).reshape(-1, 2)
    return Grid(array, points_per_beam, angles_deg)


def sector_designer(responses: Complex) -> Complex:
    """D = (AAᴴ + 10·I)⁻¹A, transposed: the sum of a sector's rows is a beam that covers it."""
    gram = responses.T @ responses.conj() + _SECTOR_LOADING * np.eye(responses.shape[1])
    return np.asarray(np.linalg.solve(gram, responses.T).T)


def _phases(count: int, spacing: float, sines: Real) -> Complex:
    # Phase is taken at the array's centre, where it changes least between directions.
    positions = spacing * (np.arange(count) - (count - 1) / 2)
    # Stored by direction, which is quicker to pick from.
    phases = np.empty((count, len(sines)), np.complex64, order="F")
    batch = max(1, _BATCH_VALUES // len(sines))
    for first in range(0, count, batch):
        turns = np.outer(positions[first : first + batch], sines)
        phases[first : first + batch] = phasors(2 * np.pi * (turns - np.rint(turns)))
    phases *= count**-0.5
    return phases


def phasors(radians: Real) -> Complex:
    """exp(j·radians) in single precision, several times quicker than `np.exp`."""
    single = radians.astype(np.float32)
    return np.asarray(np.cos(single) + 1j * np.sin(single))


def _spanning(low: float, high: float, step: float) -> Real:
    middle, half = (low + high) / 2, max(high - low, step) / 2
    sines = np.linspace(middle - half, middle + half, 2 * math.ceil(half / step) + 1)
    return np.asarray(np.clip(sines, -1, 1))


def _subdivided(angles_deg: Real, step: float) -> Real:
    """The sines of the angles and of evenly spaced ones between, at most `step` apart."""
    if len(angles_deg) < 2:
        raise InputError("angles_deg must hold two or more different angles")
    parts = math.ceil(np.diff(np.sin(np.radians(angles_deg))).max() / step) | 1
    places = np.arange(-(parts // 2), (len(angles_deg) - 1) * parts + parts // 2 + 1) / parts
    padded = np.pad(angles_deg, 1, "reflect", reflect_type="odd")
    fine = np.interp(places, np.arange(-1, len(angles_deg) + 1), padded)
    return np.asarray(np.sin(np.radians(fine[np.abs(fine) <= 90])))
