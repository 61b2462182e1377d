import pytest

import sdrsearch
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.radio import SimulatedRadio
from sdrsearch_sim.scene import Scene


@pytest.fixture
def search():
    """`find` on a flawed receiver. Emitters are (MHz, width in kHz, SNR in dB) or dicts."""

    def run(emitters=(), receiver=None, seed=0, wrap=lambda radio: radio, **options):
        scene = Scene(
            emitters=[
                e
                if isinstance(e, dict)
                else {"center_hz": e[0] * 1e6, "width_hz": e[1] * 1e3, "snr_db": e[2]}
                for e in emitters
            ],
            receiver=receiver or {},
        )
        radio = wrap(SimulatedRadio(scene, RadioSettings(seed=seed)))
        defaults = {"band": "420M:440M", "bin": "25k", "draw": True, "save": False}
        return sdrsearch.find(radio, seed=seed, **defaults | options)

    return run
