"""From the radio flags, and the bench file that names radios, to an open radio."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import BeforeValidator, Field, field_validator

from sdrsearch.errors import InputError
from sdrsearch.files import Strict, read_toml
from sdrsearch.plugins import installed
from sdrsearch.units import parse_hz
from sdrsearch_hardware.opening import names_radio, open_radio
from sdrsearch_hardware.radio import Radio, RadioSettings

MAX_PPM = 1000
_NAME = re.compile(r"[\w -]+")
# What other programs call a radio, and our URI for it.
_LIKELY_URIS = {
    r"(ip|usb):.*": r"pluto:\g<0>",
    r"\d+(\.\d+){3}(:\d+)?|pluto\.local": r"pluto:ip:\g<0>",
    r"driver=.*": r"soapy:\g<0>",
    r"rtl([-_]?sdr)?": "soapy:driver=rtlsdr",
    r"hackrf|airspy|bladerf|lime|sdrplay": r"soapy:driver=\g<0>",
    r"uhd|b2[01]\d": "usrp",
    r"[^:]+\.toml": r"sim:\g<0>",
}


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _split_stages(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [part.partition("=") for part in value.split(",") if part.strip()]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise InputError(f"cannot read {value!r}; write it like LNA=16,VGA=20")
    return {name.strip(): gain.strip() for name, _, gain in pairs}


_Hertz = Annotated[float, BeforeValidator(parse_hz)]
_PathText = Annotated[str, BeforeValidator(_path_as_text)]


class RadioOptions(Strict):
    """The radio flags. None leaves the choice to the bench file, and then to the driver."""

    radio: _PathText = "sim"
    sample_rate: Annotated[_Hertz, Field(gt=0)] | None = None
    bandwidth: Annotated[_Hertz, Field(ge=1e3)] | None = None
    gain: float | None = None
    gain_stages: Annotated[dict[str, float], BeforeValidator(_split_stages)] | None = None
    channel: Annotated[int, Field(ge=0)] | None = None
    antenna: str | None = None
    clock_source: str | None = None
    ppm: Annotated[float, Field(ge=-MAX_PPM, le=MAX_PPM)] | None = None
    lo_offset: Annotated[_Hertz, Field(ge=-1e12, le=1e12)] | None = None
    dbm_offset: Annotated[float, Field(ge=-300, le=300)] | None = None
    bench: _PathText | None = None

    @property
    def sets_gain(self) -> bool:
        return self.gain is not None or bool(self.gain_stages)


class _Bench(Strict):
    radios: dict[str, RadioOptions] = Field(default_factory=dict)

    @field_validator("radios")
    @classmethod
    def _each_is_reachable(cls, radios: dict[str, RadioOptions]) -> dict[str, RadioOptions]:
        if len({name.lower() for name in radios}) < len(radios):
            raise ValueError("two names differ only in letter case; rename one")
        for name, entry in radios.items():
            if not _NAME.fullmatch(name) or names_radio(name):
                raise ValueError(f"{name!r} is a driver's name or looks like a path; rename it")
            if "radio" not in entry.model_fields_set or not names_radio(entry.radio):
                raise ValueError(f'{name} needs a line like radio = "pluto:ip:192.168.2.1"')
            if entry.bench is not None:
                raise ValueError(f"{name} cannot name another bench file")
        return radios


def bench_path(options: RadioOptions) -> Path:
    """--bench, else SDRSEARCH_BENCH, else bench.toml in the user's configuration folder."""
    named = options.bench or os.environ.get("SDRSEARCH_BENCH")
    usual = platformdirs.user_config_path("sdrsearch") / "bench.toml"
    return Path(os.path.expanduser(named or usual))  # noqa: PTH111 (Path's raises)


def named_radios(options: RadioOptions) -> dict[str, RadioOptions]:
    """The bench file's radios. Only the default file may be absent."""
    path = bench_path(options)
    if not (options.bench or os.environ.get("SDRSEARCH_BENCH") or path.exists()):
        return {}
    return read_toml(path, _Bench, may_be_empty=True).radios


def is_live(options: RadioOptions) -> bool:
    """False for a recording's path; True for a URI or a name, even a misspelt one."""
    uri = options.radio
    if names_radio(uri):
        return True
    is_file = os.path.isfile(uri) or os.path.isfile(f"{uri}.sigmf-meta")  # noqa: PTH113
    if _NAME.fullmatch(uri):
        return not is_file or uri.lower() in map(str.lower, named_radios(options))
    return bool(_likely_uri(uri) or (not is_file and re.match(r"\w{2,}:|$", uri)))


def _likely_uri(text: str) -> str | None:
    for pattern, uri in _LIKELY_URIS.items():
        if match := re.fullmatch(pattern, text, re.IGNORECASE):
            return match.expand(uri)
    return None


def resolved(options: RadioOptions) -> RadioOptions:
    """The options with a bench name replaced by its entry. A flag wins over the entry."""
    if names_radio(options.radio):
        return options
    radios = named_radios(options)
    entry = {name.lower(): entry for name, entry in radios.items()}.get(options.radio.lower())
    if entry is None:
        likely = _likely_uri(options.radio)
        raise InputError(
            f"--radio {options.radio} is not a driver ({', '.join(sorted(installed('radios')))}) "
            f"or a name in {bench_path(options)} ({', '.join(radios) or 'it has none'}); "
            + (f"try --radio {likely}" if likely else "`sdrsearch devices` lists what to use")
        )
    flags = options.model_dump(exclude_none=True, exclude={"radio"})
    if flags.keys() & {"gain", "gain_stages"}:  # two ways to say one thing
        flags = {"gain": None, "gain_stages": None} | flags
    scheme, _, scene = entry.radio.partition(":")
    if scheme.lower() == "sim" and (beside := bench_path(options).parent / scene).is_file():
        flags["radio"] = f"sim:{beside}"
    return entry.model_copy(update=flags)


def radio_settings(options: RadioOptions, seed: int = 0) -> RadioSettings:
    return RadioSettings(
        sample_rate_hz=options.sample_rate,
        bandwidth_hz=options.bandwidth,
        gain_db=options.gain,
        gain_stages_db=options.gain_stages or {},
        channel=options.channel or 0,
        antenna=options.antenna,
        clock_source=options.clock_source,
        ppm=options.ppm or 0.0,
        lo_offset_hz=options.lo_offset or 0.0,
        seed=seed,
    )


@contextmanager
def opened(options: RadioOptions, seed: int = 0) -> Iterator[Radio]:
    """The radio, closed on every exit."""
    options = resolved(options)
    with closing(open_radio(options.radio, radio_settings(options, seed))) as radio:
        yield radio
