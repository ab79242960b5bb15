"""A step for the scripted GPU. A line that a test looks for ends with a comment that names it."""

import time
from functools import partial
from pathlib import Path

import dualmode as dm
from tests.scripted.gpu import host_work, launch, wait

ADD = "void at::native::vectorized_elementwise_kernel<4, add>(int)"


def line(mark, path=Path(__file__)):
    (number,) = (n for n, text in enumerate(path.read_text().splitlines(), 1) if text.endswith(f"# {mark}"))
    return f"{path.name}:{number}"


def longest():
    launch(30, name="copy_coalesced", grid=65536, block=256)  # longest


def step(x):
    longest()
    for _ in range(3):
        launch(5, name=ADD)  # loop
    wait()  # wait
    time.sleep(0.003), host_work(3000)  # sleep
    launch(9, name="=tail [red]<b>")  # tail


@dm.workload
def whole():
    return dm.Case(step, (dm.fill(1024, "float32"),))


@dm.workload
def two():
    return dm.Case({"all": step, "part": lambda x: longest()}, (dm.fill(1024, "float32"),))


@dm.workload
def crowded():
    def replay():
        any(map(partial(launch, name="small", in_graph=True), [2] * 20)), launch(90, name="big", in_graph=True)

    return dm.Case(replay)


@dm.workload
def elsewhere():
    return dm.Case(lambda: launch(30, name="copy_coalesced", grid=7))
