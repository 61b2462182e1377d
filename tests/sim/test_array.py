import numpy as np
import pytest

from sdrsearch.beams import Beam
from sdrsearch_hardware.arrays.contract import ArrayContract
from sdrsearch_sim.array import SimulatedArray
from sdrsearch_sim.array_scene import ArrayScene


def simulated(seed=0, **scene):
    return SimulatedArray(ArrayScene.model_validate(scene), seed)


class TestSimulatedArray(ArrayContract):
    @pytest.fixture(
        params=[
            {"array": {"elements": 8, "phase_bits": 3, "phase_only": True, "phase_error_deg": 9}},
            {"pilot": {"coherent": True}},
            {"array": {"elements": 4, "rows": 4}},
            {"array": {"codebook": "hierarchical"}},
            {"array": {"elements": 4}, "transmit": {"elements": 4, "codebook": "dft"}},
        ],
        ids=["quantised", "coherent", "planar", "codebook", "both ends"],
    )
    def array(self, request):
        return simulated(path=[{"snr_db": 15}], **request.param)


def test_a_matched_beam_gains_the_number_of_elements():
    array = simulated(path=[{"angle_deg": 20, "snr_db": 3}])
    beam = Beam(np.exp(1j * np.pi * np.arange(16) * np.sin(np.radians(20))) / 4)
    assert np.mean([array.measure(beam) for _ in range(2000)]) == pytest.approx(32.9, rel=0.02)
    assert array.loss_db(beam) == pytest.approx(0, abs=1e-6)
    assert np.vdot(beam.weights, array.element_signals()) == pytest.approx(array.signal(beam))
    assert array.elapsed_s == pytest.approx(4.0)


def test_paths_move_turn_back_and_are_blocked():
    array = simulated(path=[{"angle_deg": 50, "speed_deg_s": 10, "blocked_s": [[1, 2]]}])
    assert abs(array.element_signals(1.5)[0]) == pytest.approx(0.01)
    array.advance(3.0)
    assert array.directions_deg()[0, 0] == pytest.approx(40)
    assert abs(array.element_signals()[0]) == pytest.approx(1)


def test_fading_is_rayleigh_and_changes_over_the_coherence_time():
    path = {"fading": "rayleigh", "coherence_s": 1.0, "angle_deg": 0}
    arrays = [simulated(seed, path=[path]) for seed in range(400)]
    gains = np.array([[array.element_signals(t)[0] for t in (0, 0.1, 5)] for array in arrays])
    assert np.mean(np.abs(gains[:, 0]) ** 2 < 0.5) == pytest.approx(1 - np.exp(-0.5), abs=0.06)
    correlation = np.abs(np.corrcoef(gains.T)[0])
    assert correlation[1] > 0.98 and correlation[2] < 0.15
