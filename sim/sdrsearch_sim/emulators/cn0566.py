"""The IIO devices on a Phaser's Raspberry Pi."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sdrsearch_sim.emulators.tree import Channel, IioDevice, Value, number_within, one_of, plain

# The wiring is stated here again, so that a mistake in the driver's copy shows.
_ELEMENTS_OF = {"BEAM0": (7, 8, 5, 6), "BEAM1": (3, 4, 1, 2)}
_OUTPUT_PINS = "DIV_S0 RX_LOAD TR DIV_S1 DIV_S2 DIV_MR VCTRL_1 VCTRL_2 TX_SW BURST"
_RAMP_MODES = (
    "disabled continuous_sawtooth continuous_triangular single_sawtooth_burst single_ramp_burst"
)
_PHASE_STEP_DEG = 2.8125
_ATTENUATOR = 10 ** (-15 / 20)
_NEEDED_TO_HEAR = {"rx_en": "1", "rx_lna_enable": "1", "rx_vga_enable": "1", "rx_vm_enable": "1"}
_NEEDED_TO_HEAR |= {"beam_mem_enable": "0"}


def _amplitude(code: int) -> float:
    """Not linear in the code, and not 0 at 0."""
    return float(0.02 + 0.98 * (code / 127) ** 0.75)


class Cn0566:
    """Gains and phases take effect only when a chip's receive side is latched."""

    def __init__(self, on_tune: Callable[[], None], on_element_write: Callable[[], None]) -> None:
        self._on_tune, self._on_element_write = on_tune, on_element_write
        self._chips = [self._adar1000(n, label) for n, label in enumerate(_ELEMENTS_OF)]
        self._latched = np.zeros(8, complex)
        self._pll, self._pins = self._adf4159(), _pins()
        self.devices = [self._pins, _ad7291(), self._pll, *self._chips]
        for label in _ELEMENTS_OF:
            self._latch(label, "1")

    def _adar1000(self, number: int, label: str) -> IioDevice:
        def setting(high: float, stored: Callable[[float], object]) -> Value:
            def write(text: str) -> object:
                self._on_element_write()
                return stored(number_within(text, -high * (high > 127), high))

            return Value(str(stored(0)), write)

        chip = IioDevice(f"adar1000_{number}", label=label, debug=plain("direct_reg_access"))
        shared = (
            "beam_pos_load beam_pos_save bias_set_load bias_set_save sequence_start sequence_end"
        )
        for n in range(4):
            receive = plain(shared, powerdown=1) | {
                "hardwaregain": setting(127, int),
                "attenuation": setting(1, int),
                "phase": setting(720, lambda deg: f"{_nearest_step(deg):.6f}"),
            }
            transmit = "attenuation detector_en hardwaregain pa_bias_off pa_bias_on phase raw"
            chip.channels.append(Channel(f"voltage{n}", False, receive, "RX"))
            chip.channels.append(
                Channel(f"voltage{n}", True, plain(f"{shared} {transmit}", powerdown=1), "TX")
            )
        chip.channels.append(Channel("temp0", False, plain(raw=140)))
        chip.values = plain(
            "bias_ctrl bias_current_rx bias_current_rx_lna bias_current_tx bias_current_tx_drv "
            "bias_enable lna_bias_off lna_bias_on lna_bias_out_enable pol reset rx_en "
            "rx_lna_enable rx_vga_enable rx_vm_enable sequencer_enable sw_drv_en_pol sw_drv_en_tr "
            "sw_drv_tr_mode_sel sw_drv_tr_state tr_source tr_spi tx_drv_enable tx_en tx_load_spi "
            "tx_vga_enable tx_vm_enable",
            beam_mem_enable=1,
            bias_mem_enable=1,
            common_mem_enable=1,
        )
        chip.values["rx_load_spi"] = Value("0", partial(self._latch, label))
        return chip

    def _latch(self, label: str, _: str) -> str:
        self._on_element_write()
        chip = next(chip for chip in self._chips if chip.label == label)
        for n, element in enumerate(_ELEMENTS_OF[label]):
            values = chip.channel(f"voltage{n}")
            gain = _amplitude(int(values["hardwaregain"].text))
            gain *= 1 if values["attenuation"].text == "1" else _ATTENUATOR
            self._latched[element - 1] = gain * np.exp(1j * np.radians(float(values["phase"].text)))
        return "0"

    def _adf4159(self) -> IioDevice:
        def tune(text: str) -> int:
            hz = int(number_within(text, 0.5e9, 13e9))
            self._on_tune()
            return hz

        values = plain(
            "frequency_deviation_range frequency_deviation_step frequency_deviation_time powerdown",
            ramp_mode_available=_RAMP_MODES,
        )
        values["frequency"] = Value("3000000000", tune)
        values["ramp_mode"] = Value("disabled", one_of(_RAMP_MODES))
        options = (
            "phase txdata-trigger-delay-enable single-full-triangle-enable txdata-trigger-enable "
            "ramp-delay-enable delay-clk-sel-pfd-x-clk1-enable delay-start-enable delay-start-word "
            "clk-div-mode ramp-enable clk1-div clk2-timer-div muxout-select"
        )
        debug = plain(" ".join(f"adi,{option}" for option in options.split()))
        return IioDevice("adf4159", [Channel("altvoltage0", True, values)], debug=debug)

    @property
    def lo_hz(self) -> float | None:
        """None unless the board's PLL feeds the mixers with a steady LO."""
        pll = self._pll.channel("altvoltage0", True)
        selected = self._pins.channel(f"voltage{_OUTPUT_PINS.split().index('VCTRL_1')}", True)
        running = pll["powerdown"].text == "0" and pll["ramp_mode"].text == "disabled"
        return 4.0 * int(pll["frequency"].text) if running and selected["raw"].text == "1" else None

    def element_gains(self) -> NDArray[np.complex128]:
        """The complex gain of elements 1 to 8."""
        gains = self._latched.copy()
        for chip, elements in zip(self._chips, _ELEMENTS_OF.values(), strict=True):
            on = all(chip.values[name].text == text for name, text in _NEEDED_TO_HEAR.items())
            for n, element in enumerate(elements):
                gains[element - 1] *= on and chip.channel(f"voltage{n}")["powerdown"].text == "0"
        return gains


def _nearest_step(phase_deg: float) -> float:
    return round(phase_deg / _PHASE_STEP_DEG) * _PHASE_STEP_DEG % 360


def _pins() -> IioDevice:
    outputs = [
        Channel(f"voltage{n}", True, plain("raw", label=label))
        for n, label in enumerate(_OUTPUT_PINS.split())
    ]
    muxout = Channel("voltage0", False, plain("raw", label="MUXOUT"))
    return IioDevice("one-bit-adc-dac", [muxout, *outputs])


def _ad7291() -> IioDevice:
    rails = [Channel(f"voltage{n}", False, plain(raw=1500, scale=0.610351562)) for n in range(8)]
    temperature = Channel("temp0", False, plain(raw=140, mean_raw=140, scale=250))
    return IioDevice("ad7291", [*rails, temperature])
