"""A simulated array, or pair of arrays, on a virtual clock."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdrsearch import files
from sdrsearch.beams.beam import Beam, Complex, Indices, Real
from sdrsearch.beams.codebook import Codebook
from sdrsearch_hardware.arrays.array import (
    ArrayInfo,
    ArraySettings,
    checked_index,
    checked_transmit,
    checked_weights,
)
from sdrsearch_sim.array_scene import BUILT_IN, ArrayScene, End

_SCATTERERS = 32
_PATHS_AIMED_AT = 32  # the best beam is sought around this many of the strongest


class _SimulatedEnd:
    """One array with its element errors, and the direction in which it sees each path."""

    def __init__(
        self,
        end: End,
        courses: list[tuple[float | None, float | None, float]],
        rng: np.random.Generator,
    ) -> None:
        self.geometry, self.front_end = end.geometry(), end.front_end()
        gain_db, phase_deg = rng.normal(size=(2, self.geometry.elements))
        self.errors = 10 ** (end.gain_error_db * gain_db / 20) * np.exp(
            1j * np.radians(end.phase_error_deg * phase_deg)
        )
        given = np.array(courses, dtype=float).reshape(-1, 3)
        drawn = (
            rng.uniform(-1, 1, (len(given), 2)) * end.max_angle_deg * np.array([1, end.rows > 1])
        )
        self._start_deg = np.where(np.isnan(given[:, :2]), drawn, given[:, :2])
        self._speed_deg_s = given[:, 2]
        self._edge_deg = np.maximum(end.max_angle_deg, np.abs(self._start_deg[:, 0]))
        self._at_start = self._responses(0.0)

    def directions_deg(self, time_s: float) -> Real:
        edge = self._edge_deg
        travelled = self._start_deg[:, 0] + self._speed_deg_s * time_s + edge
        azimuth = edge - np.abs(travelled % (4 * edge) - 2 * edge)
        return np.column_stack([azimuth, self._start_deg[:, 1]])

    def responses(self, time_s: float) -> Complex:
        """Paths × elements."""
        return self._responses(time_s) if self._speed_deg_s.any() else self._at_start

    def _responses(self, time_s: float) -> Complex:
        heard: Complex = self.geometry.response(*self.directions_deg(time_s).T) * self.errors
        return heard

    def weights(self, beam: Beam) -> Complex:
        if isinstance(self.front_end, Codebook) and self.front_end.weights is not None:
            stored: Complex = self.front_end.weights[checked_index(beam, len(self.front_end))]
            return stored
        return self.geometry.realise(checked_weights(beam, self.geometry.elements))

    def pencil_weights(self, time_s: float, paths: Indices) -> Complex:
        """The beams among which the best one lies."""
        if isinstance(self.front_end, Codebook) and self.front_end.weights is not None:
            return self.front_end.weights
        array = self.geometry
        across = np.linspace(-1, 1, 41) / (array.columns * array.spacing)
        up = np.linspace(-0.5, 0.5, 11) / (array.rows * array.spacing) if array.rows > 1 else [0]
        row, column = np.divmod(np.arange(array.elements), array.columns)
        shifts = np.multiply.outer(across, column)[:, None] + np.multiply.outer(up, row)
        nudges = np.exp(2j * np.pi * array.spacing * shifts.reshape(-1, 1, array.elements))
        at_paths = array.response(*self.directions_deg(time_s)[paths].T)
        return array.match((nudges * at_paths).reshape(-1, array.elements))


class SimulatedArray:
    """Noise has unit power in each element, and so in each beam."""

    def __init__(self, scene: ArrayScene, seed: int = 0) -> None:
        self.scene = scene
        # Two streams, so that a seed gives every policy the same channel.
        rng, self._noise = np.random.default_rng(seed).spawn(2)
        paths = scene.paths
        arrivals = [(p.angle_deg, p.elevation_deg, p.speed_deg_s) for p in paths]
        departures = [
            (p.departure_deg, p.departure_elevation_deg, p.departure_speed_deg_s) for p in paths
        ]
        self._receive = _SimulatedEnd(scene.array, arrivals, rng)
        self._transmit = scene.transmit and _SimulatedEnd(scene.transmit, departures, rng)

        # A fading gain is a sum of Gaussian scatterers, each with its own Doppler shift.
        shape = (len(paths), _SCATTERERS)
        self._scatterers = rng.normal(size=(*shape, 2)) @ [1, 1j] / math.sqrt(2 * _SCATTERERS)
        self._doppler_rad_s = rng.normal(size=shape)
        for row, path in enumerate(paths):
            if path.fading == "none":
                self._scatterers[row] = np.exp(2j * np.pi * rng.random()) / _SCATTERERS
            self._scatterers[row] *= 10 ** (path.snr_db / 20)
            changes = path.fading != "none" and path.coherence_s
            self._doppler_rad_s[row] *= 1 / changes if changes else 0

        self.elapsed_s = 0.0
        self._idle_s = 0.0
        self.info = ArrayInfo(
            "simulated array",
            "sim",
            self._receive.front_end,
            self._transmit.front_end if self._transmit else None,
            coherent=scene.pilot.coherent,
            noise_power=1 / scene.pilot.averages if scene.pilot.coherent else 1.0,
            averages=1 if scene.pilot.coherent else scene.pilot.averages,
            virtual_clock=True,
        )

    @property
    def time_s(self) -> float:
        return self.elapsed_s + self._idle_s

    @property
    def element_errors(self) -> Complex:
        """Each receiving element's true complex gain."""
        errors: Complex = self._receive.errors
        return errors

    def directions_deg(self) -> Real:
        """Where each path arrives from now: paths × (azimuth, elevation)."""
        return self._receive.directions_deg(self.time_s)

    def element_signals(self, time_s: float | None = None) -> Complex:
        """The noiseless pilot at each receiving element, errors included, from one antenna."""
        time_s = self.time_s if time_s is None else time_s
        return self._gains(time_s) @ self._receive.responses(time_s)

    def signal(self, beam: Beam) -> complex:
        """The noiseless reading through `beam`."""
        time_s = self.time_s
        heard = self._receive.responses(time_s) @ self._receive.weights(beam).conj()
        if self._transmit:
            weights = self._transmit.weights(checked_transmit(beam))
            heard *= self._transmit.responses(time_s).conj() @ weights
        return complex(self._gains(time_s) @ heard)

    def loss_db(self, beam: Beam) -> float:
        """How far `beam` is below the best pencil or stored beam now. For scoring a search."""
        time_s, receive, transmit = self.time_s, self._receive, self._transmit
        gains = self._gains(time_s)
        strongest = np.argsort(-np.abs(gains))[:_PATHS_AIMED_AT]
        heard = receive.pencil_weights(time_s, strongest).conj() @ receive.responses(time_s).T
        sent: NDArray[np.number] = np.ones((len(self.scene.paths), 1))
        if transmit:
            sent = transmit.responses(time_s).conj() @ transmit.pencil_weights(time_s, strongest).T
        best = np.abs(heard * gains @ sent).max(initial=1e-30)
        return 20 * math.log10(best / max(abs(self.signal(beam)), 1e-30))

    def measure(self, beam: Beam, /) -> complex | float:
        pilot, signal = self.scene.pilot, self.signal(beam)
        self.elapsed_s += pilot.switch_s + pilot.duration_s
        if pilot.coherent:
            return signal + complex(*self._noise.normal(0, (2 * pilot.averages) ** -0.5, 2))
        parts = 2 * pilot.averages
        return float(self._noise.noncentral_chisquare(parts, parts * abs(signal) ** 2)) / parts

    def advance(self, seconds: float) -> bool:
        self._idle_s += seconds
        return True

    def close(self) -> None:
        """There is nothing to release."""

    def _gains(self, time_s: float) -> Complex:
        gains: Complex = (self._scatterers * np.exp(1j * self._doppler_rad_s * time_s)).sum(axis=1)
        for row, path in enumerate(self.scene.paths):
            if any(start <= time_s < end for start, end in path.blocked_s):
                gains[row] *= 10 ** (-path.blockage_db / 20)
        return gains


def open_array(address: str, settings: ArraySettings) -> SimulatedArray:
    """`address` is a scene file, or empty for the built-in scene."""
    if address:
        scene = files.read_toml(Path(address), ArrayScene)
    else:
        scene = files.validate(ArrayScene, BUILT_IN, "the built-in scene")
    return SimulatedArray(scene, settings.radio.seed)
