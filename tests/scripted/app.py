"""Stands in for examples/app.cu under the stand-in nsys: a loop of two kernels, with the times of an H200.

    python app.py DIARY [sync] [stride] [ranges] [empty-range] [copies-only] [exit=RUN] [hang=RUN]

Each run adds a line to the file DIARY, with its arguments and its standard input. RUN counts those lines from 1.
"""

import json
import os
import random
import sys
import time
from pathlib import Path


def loop(iterations=50, seed=0, sync=False, stride=False, host=1.0):
    """Each operation's name, the wait before it and its duration. `host` lengthens the waits."""
    rng = random.Random(seed)
    speed = host * rng.gauss(1, 0.05)
    body = [("scale(float *)", 1.7, 122.0 if stride else 61.0), ("bias(float *)", 1.7, 52.0)]
    body += [("memcpy", 20.0, 1.6)] * sync
    operations = [
        [name, wait * speed, us * rng.uniform(0.99, 1.01)] for _ in range(iterations) for name, wait, us in body
    ]
    operations[1][1] += 300  # the second kernel is loaded
    return operations


def main(diary, *words):
    with Path(diary).open("a+") as file:
        print(json.dumps([words, sys.stdin.read()]), file=file)
        file.seek(0)
        run = len(file.readlines())
    if f"hang={run}" in words:
        time.sleep(600)
    ranges = [
        loop(seed=run + 100 * at, sync="sync" in words, stride="stride" in words)
        for at in range(1 + ("ranges" in words))
    ]
    ranges[1:1] = [[]] * ("empty-range" in words)
    Path(os.environ["SCRIPTED_TIMELINE"]).write_text(
        json.dumps([[["memcpy", 0, 5]]] if "copies-only" in words else ranges)
    )
    if f"exit={run}" in words:
        sys.exit("out of memory")


if __name__ == "__main__":
    main(*sys.argv[1:])
