"""What SoapySDR cannot be asked about a kind of radio."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Model:
    """The defaults suit a module that we know nothing about."""

    sample_rate_hz: float = 4e6
    takes_unlisted_rates: bool = False
    sets_own_bandwidth: bool = False
    usable_share: float = 0.75
    gain_db: float | None = None
    """None is the middle of the range."""
    split_gain: Callable[[float], dict[str, float]] | None = None
    bursts: bool = False
    """Whether it honours a finite burst. Others ignore the request or refuse it."""
    settle_s: float = 5e-3
    settle_samples: int = 0
    """Samples that may wait in the device itself, where no restart of the stream clears them."""
    retune_s: float = 0.02
    stream_args: Mapping[str, str] = field(default_factory=dict)
    remedy: str = "check its cable and its USB permissions"


def _split_hackrf_gain(gain_db: float) -> dict[str, float]:
    """SoapyHackRF's split ignores the stages' steps, and turns the fragile amplifier on early."""
    amp = 14 if gain_db > 102 else 0
    lna = min(40, 8 * int(0.6 * (gain_db - amp) / 8))
    return {"AMP": amp, "LNA": lna, "VGA": min(62, 2 * round((gain_db - amp - lna) / 2))}


MODELS = {
    "uhd": Model(
        sample_rate_hz=8e6,  # the most that USB 2 carries
        takes_unlisted_rates=True,
        usable_share=0.8,
        bursts=True,
        settle_s=1e-4,
        settle_samples=1024,
        retune_s=4e-3,
        remedy="check its cable and its USB permissions, and run `sudo uhd_images_downloader`; "
        "name a networked USRP like usrp:addr=192.168.10.2",
    ),
    "hackrf": Model(
        sample_rate_hz=10e6,
        takes_unlisted_rates=True,
        gain_db=40,
        split_gain=_split_hackrf_gain,
        settle_s=1e-3,
        settle_samples=16_384,
        retune_s=0.015,
    ),
    "rtlsdr": Model(
        sample_rate_hz=2.4e6,
        sets_own_bandwidth=True,
        usable_share=0.8,
        gain_db=30,
        settle_s=0,
        settle_samples=8192,
        # The default transfer takes 55 ms to fill, and every retune would wait for one.
        stream_args={"bufflen": "16384", "buffers": "240"},
        remedy="check its cable and its USB permissions, and `sudo rmmod dvb_usb_rtl28xxu`",
    ),
}
