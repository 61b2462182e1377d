"""The Phaser's own board: two ADAR1000 beamformers, the PLL and the switches.

It is driven by attribute, not through `adi.CN0566`, whose constructor sleeps for 1.5 s, routes the
LO to the transmit mixer and cannot be undone.
"""

import time
from collections.abc import Sequence
from functools import partial

from sdrsearch.errors import RadioError
from sdrsearch_hardware.iio_link import Attribute, IioLink

ELEMENTS = 8
PHASE_BITS = 7
PHASE_STEP_DEG = 360 / 2**PHASE_BITS
MAX_GAIN_CODE = 127
IF_HZ = 2.2e9
PLL_DIVIDER = 4
ELEMENT_MAPS = {"BEAM0": (7, 8, 5, 6), "BEAM1": (3, 4, 1, 2)}
"""The element on each of a chip's channels, as numbered on the board."""

_PLL_LOCK_S = 2e-3  # its write returns before it has locked
_PLL = partial(Attribute, "adf4159", channel="altvoltage0", output=True)
_PINS = "one-bit-adc-dac"
# The LO comes from the board's PLL and stays out of the transmit path.
_PIN_LEVELS = {"VCTRL_1": 1, "VCTRL_2": 0, "TR": 0, "RX_LOAD": 0}
# Receive only, controlled over SPI and not from beam memory, with self-biased LNAs.
_RECEIVING = {
    **dict.fromkeys(("tx_en", "sequencer_enable", "beam_mem_enable", "bias_mem_enable"), 0),
    **dict.fromkeys(("pol", "sw_drv_en_pol", "tr_source", "tr_spi", "lna_bias_out_enable"), 0),
    **dict.fromkeys(("sw_drv_en_tr", "sw_drv_tr_state", "rx_en"), 1),
    **dict.fromkeys(("rx_vga_enable", "rx_vm_enable", "rx_lna_enable"), 1),
    **{"bias_current_rx_lna": 8, "bias_current_rx": 22},
}


class Board:
    """Sequences hold the board's elements 1 to 8, in that order."""

    def __init__(self, link: IioLink) -> None:
        self._link = link
        labelled = link.retrying(self._devices_by_label)
        if missing := sorted(ELEMENT_MAPS.keys() - labelled.keys()):
            raise RadioError(
                f"{link.uri} has no ADAR1000 labelled {missing[0]}; give the address of the "
                "Phaser's Raspberry Pi, and check that it loads the rpi-cn0566 overlay"
            )
        self._chips = [labelled[label] for label in ELEMENT_MAPS]
        places = {
            element: (labelled[label], f"voltage{channel}")
            for label, elements in ELEMENT_MAPS.items()
            for channel, element in enumerate(elements)
        }
        self._places = [places[element] for element in sorted(places)]
        self._pll_hz: int | None = None
        self._beam: tuple[Sequence[float], Sequence[int]] = (), ()

    def _devices_by_label(self) -> dict[str, str]:
        labels = {
            device.id: device.attrs["label"].value if "label" in device.attrs else device.label
            for device in self._link.context.devices
        }
        return {label.strip().upper(): id for id, label in labels.items() if label}

    def start_receiving(self) -> None:
        for chip in self._chips:
            self._link.write_when_restored(Attribute(chip, "rx_load_spi"), 1)
        self._link.retrying(self._configure)
        self._link.on_reconnect = self._configure

    def _configure(self) -> None:
        link = self._link
        link.change(_PLL("ramp_mode"), "disabled")
        link.change(_PLL("powerdown"), 0)
        if not link.device(_PINS):
            raise RadioError(f"{link.uri} is not a Phaser: it has no {_PINS}")
        for pin in link.device(_PINS).channels:
            level = _PIN_LEVELS.get(link.read(Attribute(_PINS, "label", pin.id, pin.output)))
            if level is not None:
                link.change(Attribute(_PINS, "raw", pin.id, pin.output), level)
        for chip in self._chips:
            for name, value in _RECEIVING.items():
                link.change(Attribute(chip, name), value)
        for chip, channel in self._places:
            link.change(Attribute(chip, "powerdown", channel), 0)
        self._write_pll()
        self._write_beam()

    def tune(self, signal_hz: float) -> None:
        """Put `signal_hz` at the IF. The LO is above it, so the spectrum arrives inverted."""
        self._pll_hz = round((signal_hz + IF_HZ) / PLL_DIVIDER)
        self._link.retrying(self._write_pll)

    def _write_pll(self) -> None:
        if self._pll_hz is not None and self._link.change(_PLL("frequency"), self._pll_hz):
            time.sleep(_PLL_LOCK_S)

    def load(self, phases_deg: Sequence[float], gain_codes: Sequence[int]) -> None:
        """Write what differs from the last beam, and latch each chip once. Code 0 mutes."""
        self._beam = phases_deg, gain_codes
        self._link.retrying(self._write_beam)

    def _write_beam(self) -> None:
        changed = set()
        for (chip, channel), phase_deg, code in zip(self._places, *self._beam, strict=False):
            steps = round(phase_deg / PHASE_STEP_DEG) % 2**PHASE_BITS
            # The attribute is 0 when the attenuator is in.
            wanted = {
                "phase": steps * PHASE_STEP_DEG,
                "hardwaregain": code,
                "attenuation": +(code > 0),
            }
            for name, value in wanted.items():
                if self._link.change(Attribute(chip, name, channel), value):
                    changed.add(chip)
        for chip in sorted(changed):
            self._link.write(Attribute(chip, "rx_load_spi"), 1)
