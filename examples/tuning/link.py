"""A stand-in for a link under test. It serves as a function, and as a command that prints JSON."""

import json
import math
import random
import sys

RATES_MBPS = {0: 6.5, 2: 19.5, 4: 39.0, 6: 58.5}


def throughput(gain_db, mcs):
    """More gain lifts the signal until the amplifier distorts. A faster MCS needs more SNR."""
    snr_db = gain_db - 20 - 2.5 * max(0, gain_db - 42)
    delivered = 1 / (1 + math.exp((3 + 3.5 * mcs - snr_db) / 1.5))
    return RATES_MBPS[mcs] * delivered + random.gauss(0, 2)


if __name__ == "__main__":
    mbps = throughput(float(sys.argv[1]), int(sys.argv[2]))
    print(json.dumps({"end": {"sum_received": {"bits_per_second": mbps * 1e6}}}))
