"""Times a loop of `ffa_search` over arrays in memory, in pulsefold and in riptide.

Run it with a Python that has both. It keeps to one processor and counts the CPU time of all its
threads, and the two take turns array by array, so other work on the computer affects them alike.
With --batch it times `search_batch` by the clock instead, and needs no riptide.
"""

import argparse
import importlib
import os
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

TSAMP = 1e-3


def arrays(count: int, length: int) -> Iterator[NDArray[np.float32]]:
    """Seeded noise, with a pulsar in every tenth array."""
    random = np.random.default_rng(1)
    for number in range(count):
        data = random.standard_normal(length, np.float32)
        if number % 10 == 0:
            data[np.arange(length) % random.uniform(1100, 9000) < 40] += 0.3
        yield data


def loop(count: int, length: int) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    modules = [importlib.import_module(name) for name in ("riptide", "pulsefold")]
    seconds, errors, peaks = np.zeros((2, 2)), [], [0, 0]
    for data in arrays(count, length):
        snrs = []
        for index, module in enumerate(modules):
            start = time.process_time()
            _, pgram = module.ffa_search(module.TimeSeries.from_numpy_array(data, TSAMP))
            middle = time.process_time()
            peaks[index] += len(module.find_peaks(pgram, smin=7)[0])
            seconds[index] += (middle - start, time.process_time() - middle)
            snrs.append(pgram.snrs)
        error = np.abs(snrs[0] - snrs[1])
        errors.append((np.median(error), error.max()))
    for name, (theirs, ours) in zip(("ffa_search", "find_peaks"), seconds.T, strict=True):
        print(f"{name}: riptide {theirs:.2f} s, pulsefold {ours:.2f} s, {theirs / ours:.2f} times")
    median, most = np.max(errors, axis=0)
    print(f"S/N differs by at most {most:.4f}, and in the median by {median:.5f}")
    print(f"peaks above 7: riptide {peaks[0]}, pulsefold {peaks[1]}")


def batch(count: int, length: int) -> None:
    pulsefold = importlib.import_module("pulsefold")
    data, found = np.stack(list(arrays(count, length))), []
    for backend in ("auto", "auto", "cpu"):
        start = time.monotonic()
        found.append(pulsefold.search_batch(data, TSAMP, smin=7, backend=backend))
        print(f"{backend}: {time.monotonic() - start:.2f} s, {sum(map(len, found[-1]))} peaks")
    if found[0] != found[-1]:
        raise SystemExit("the backends disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arrays", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=1 << 18)
    parser.add_argument("--batch", action="store_true")
    args = parser.parse_args()
    (batch if args.batch else loop)(args.arrays, args.samples)


if __name__ == "__main__":
    main()
