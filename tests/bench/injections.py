"""Injects into fresh simulated programs whose threads allocate and dlopen: injections.py COUNT"""

import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.injecting import STORMS, weather_storm

AT_ONCE = 3


def one_round(number):
    with tempfile.TemporaryDirectory() as directory:
        try:
            return weather_storm(STORMS[number % 2], Path(directory) / "storm.gputap")
        except Exception as error:
            print(f"round {number} failed: {error!r}", flush=True)


def main(count):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        held = sorted(ms for ms in pool.map(one_round, range(count)) if ms is not None)
    print(f"Simulated: {len(held)} of {count} injections gave kernels and did no harm")
    if held:
        print(f"A thread was held for {statistics.median(held):.1f} ms, and at most {held[-1]} ms")
    return len(held) != count


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
