"""Test problems whose true values are known, so that regret can be counted."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrsearch.errors import InputError
from sdrsearch.tuning.space import Floats, Params


@dataclass(frozen=True)
class Problem:
    parameters: Mapping[str, Any]
    mean: Callable[[Params], float]
    """The true value of a setting. Only scoring may call it."""
    optimum: float
    noise_sd: float
    draw: Callable[[Params, np.random.Generator], float] | None = None
    """One reading before `noise_sd` is added, where that is not just the mean."""
    only: list[Params] | None = None
    minimize: bool = False

    def measure(self, params: Params, rng: np.random.Generator) -> float:
        reading = self.draw(params, rng) if self.draw else self.mean(params)
        return reading + self.noise_sd * rng.standard_normal()

    def regret(self, params: Params) -> float:
        return abs(self.optimum - self.mean(params))


def _box(
    function: Callable[[Floats], Any],
    ranges: list[tuple[float, float]],
    optimum: float,
    noise_sd: float,
) -> Problem:
    parameters = {f"x{number}": span for number, span in enumerate(ranges, 1)}

    def mean(params: Params) -> float:
        return float(function(np.array([params[name] for name in parameters])))

    return Problem(parameters, mean, optimum, noise_sd)


def _hartmann(sharpness: list[list[float]], centres: list[list[int]]) -> Callable[[Floats], Any]:
    a, p = np.array(sharpness), np.array(centres) / 1e4
    return lambda x: np.exp(-(a * (x - p) ** 2).sum(axis=1)) @ [1.0, 1.2, 3.0, 3.2]


_hartmann3 = _hartmann(
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
_hartmann6 = _hartmann(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
)


def _forrester(x: Floats) -> Any:
    return -((6 * x[0] - 2) ** 2) * math.sin(12 * x[0] - 4)


def _branin(x: Floats) -> Any:
    valley = x[1] - 5.1 * (x[0] / (2 * math.pi)) ** 2 + 5 * x[0] / math.pi - 6
    return -(valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10)


def _ackley(x: Floats) -> Any:
    ripple = math.exp(np.cos(2 * np.pi * x).mean())
    return 20 * math.exp(-0.2 * math.sqrt((x**2).mean())) + ripple - 20 - math.e


def _levy(x: Floats) -> Any:
    w = (x - 1) / 4
    middle = w[:-1] ** 2 @ (1 + 10 * np.sin(np.pi * (w[:-1] + 1) + 1) ** 2)
    last = w[-1] ** 2 * (1 + math.sin(2 * math.pi * w[-1]) ** 2)
    return -(math.sin(math.pi * w[0]) ** 2 + middle + last)


_ANTENNA_GAIN_DB = {"whip": 0.0, "patch": 4.0, "dipole": 2.0}
_MCS_MBPS = (6.5, 13.0, 19.5, 26.0, 39.0, 52.0, 58.5, 65.0)


def _link_mbps(params: Params) -> float:
    """A toy link: an amplifier that distorts, and frames that are either lossy or wasteful."""
    power = 10 ** (params["power_dbm"] / 10)
    noise = 10 ** (-(_ANTENNA_GAIN_DB[params["antenna"]] + 2) / 10)
    snr_db = 10 * math.log10(power / (noise + 2e-7 * power**3))
    loss_per_kilobyte = math.exp((2 + 3 * params["mcs"] - snr_db) / 1.5)
    size = params["frame_bytes"]
    delivered = math.exp(-loss_per_kilobyte * size / 1000)
    return float(_MCS_MBPS[params["mcs"]] * size / (size + 200) * delivered)


def _arms(means: list[float]) -> Problem:
    by_name = {f"arm{number}": mean for number, mean in enumerate(means, 1)}
    return Problem({"arm": list(by_name)}, lambda params: by_name[params["arm"]], max(means), 1.0)


_LINK = {
    "power_dbm": (0.0, 30.0),
    "mcs": (0, 7),
    "frame_bytes": (64.0, 8192.0, "log"),
    "antenna": list(_ANTENNA_GAIN_DB),
}

# Ackley's and Levy's boxes are off centre, so that starting in the middle finds nothing.
PROBLEMS = {
    "forrester1": _box(_forrester, [(0.0, 1.0)], 6.020740056, 1.3),
    "branin2": _box(_branin, [(-5.0, 10.0), (0.0, 15.0)], -0.397887357, 5.0),
    "hartmann3": _box(_hartmann3, [(0.0, 1.0)] * 3, 3.862779788, 0.3),
    "link4": Problem(_LINK, _link_mbps, 47.098428657, 3.0),
    "ackley5": _box(_ackley, [(-5.0, 10.0)] * 5, 0.0, 0.5),
    "hartmann6": _box(_hartmann6, [(0.0, 1.0)] * 6, 3.322368012, 0.1),
    "levy8": _box(_levy, [(-10.0, 5.0), (-3.0, 10.0)] * 4, 0.0, 4.0),
    "arms2": _arms([0.0, 0.5]),
    "arms10": _arms([0.3, 0.0, 0.6, 0.1, 0.7, 0.4, 1.0, 0.2, 0.5, -0.1]),
}


def named_problem(name: str) -> Problem:
    if name.lower() not in PROBLEMS:
        raise InputError(f"there is no test problem {name!r}; use one of {', '.join(PROBLEMS)}")
    return PROBLEMS[name.lower()]
