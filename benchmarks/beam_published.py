"""The set-up of Sohrabi, Chen and Yu (arXiv 2012.13607): 64 elements, 128 angles, 14 pilots.

Errors come almost only from deep fades, so those are drawn more often and weighted less.
"""

import argparse

import numpy as np

from sdrsearch import BeamSearch, LinearArray

ANGLES_DEG = np.linspace(-60, 60, 128)
POWERS_DB = (-5, 0, 5, 10)
PUBLISHED_HIEPM = (0.523, 0.237, 0.0874, 0.0286)
PUBLISHED_NETWORK = (0.542, 0.243, 0.0871, 0.0282)


def error_rate(power_db, trials, policy, gain_known):
    """The rate and its 95 % margin."""
    rng, scores = np.random.default_rng(power_db + 100), []
    for place in (np.arange(trials) + rng.random(trials)) / trials:
        fade, weight = -np.log1p(-(place**3)), 3 * place**2
        gain = np.sqrt(10 ** (power_db / 10) * fade) * np.exp(2j * np.pi * rng.random())
        angle_deg = rng.choice(ANGLES_DEG)
        channel = gain * np.exp(1j * np.pi * np.arange(64) * np.sin(np.radians(angle_deg)))
        known = {"path_gain": gain} if gain_known else {}
        search = BeamSearch(
            LinearArray(64),
            ANGLES_DEG,
            snr_db=power_db,
            coherent=True,
            policy=policy,
            seed=rng,
            **known,
        )
        for noise in rng.normal(size=28).view(complex) / np.sqrt(2):
            beam = search.ask()
            search.tell(beam, np.vdot(beam.weights, channel) + noise)
        scores.append(weight * (search.result.angle_deg != angle_deg))
    # Neighbouring trials have nearly the same fade, so their differences give the variance.
    return np.mean(scores), 1.96 * np.sqrt(np.mean(np.diff(scores) ** 2) / 2 / trials)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--trials", type=int, default=1500)
    options = parser.parse_args()
    trials = 150 if options.quick else options.trials
    print("P, dB  hiepm, gain known  published   default, gain unknown  trained network  ratio")
    for power_db, hiepm, network in zip(POWERS_DB, PUBLISHED_HIEPM, PUBLISHED_NETWORK, strict=True):
        theirs = error_rate(power_db, trials, "hiepm", gain_known=True)
        ours = error_rate(power_db, trials, "informative", gain_known=False)
        print(
            f"{power_db:5}  {theirs[0]:.4f} ± {theirs[1]:.4f}    {hiepm:<10}  "
            f"{ours[0]:.4f} ± {ours[1]:.4f}        {network:<15}  {ours[0] / network:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
