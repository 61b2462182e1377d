"""Mean queries on the Gaussian model, beside an independent implementation's figures."""

import argparse

import sdrsearch

# bins, variance, error: sweep, converse, singleton, sortpm, best prefix by mutual information.
# From an independent implementation, with standard errors under 1 %.
REFERENCE = {
    (128, 0.05, 0.01): (256, 72.1, 66.4, 30.4, 24.7),
    (128, 0.5, 0.01): (1792, 621.7, 176.1, 261.0, 176.1),
    (1024, 0.01, 0.001): (1024, 159.2, 510.8, 48.2, 37.6),
    (1024, 0.05, 0.001): (3072, 728.4, 526.0, 210.4, 147.8),
}


def main() -> None:
    from sdrsearch.theory.bounds import converse

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--quick", action="store_const", const=150, dest="trials")
    trials = parser.parse_args().trials
    for (bins, variance, error), (sweep, blind, *means) in REFERENCE.items():
        ours = converse(bins, sdrsearch.GaussianNoise(variance), error).queries
        print(f"\n{bins} bins, variance {variance}, error {error}")
        print(f"  {'converse':12}{ours:8.1f}{'':8}reference {blind:6.1f}  ratio {ours / blind:.3f}")
        references = dict(zip(("singleton", "sortpm", "sortpm-plus"), means, strict=True))
        for policy, reference in {"sweep": sweep, **references}.items():
            study = {
                "policies": [policy],
                "trials": trials // 10 if policy == "sweep" else trials,  # its length is fixed
                "bounds": False,
                "settings": {"bins": bins, "variance": variance, "error": error},
            }
            (row,) = sdrsearch.trials(study, workers=1, save=False).rows
            mean = row["mean_cost"]
            print(
                f"  {policy:12}{mean:8.1f} ±{row['mean_cost_high'] - mean:4.1f}  "
                f"reference {reference:6.1f}  ratio {mean / reference:.3f}  "
                f"errors {row['error_rate']:.4f} "
                f"({row['error_rate_low']:.4f} to {row['error_rate_high']:.4f})",
                flush=True,
            )
    print("\nIntervals are 95 %. The reference for sortpm-plus is the most informative prefix.")


if __name__ == "__main__":
    main()
