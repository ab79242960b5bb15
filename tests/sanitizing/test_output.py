"""The samples have the forms that compute-sanitizer's manual shows, and that versions from 2022 to 2026 print."""

import pytest

from dualmode.results.sanitizer_notes import level_of
from dualmode.sanitizing.output import parse_output
from dualmode.sanitizing.source import code_place

INLINED = """\
========= COMPUTE-SANITIZER
a program's own output
========= Invalid __global__ write of size 4 bytes
=========     at store()+0xb0 in /src/my kernels/demo.cu:39
=========     by thread (0,0,0) in block (0,0,0)
=========     {address} is out of bounds
=========     and is 1,024 bytes before the nearest allocation at 0x7cc43a800000 of size 4 bytes
=========         Device Frame: void scale<(int)4>(float *)+0x30 in /src/demo.cu:44
=========
========= ERROR SUMMARY: 1 error
"""
RACE = """\
========= Error: Race reported between Write access at sum(float *)+0xf0 in /src/demo.cu:40
=========     and Read access at sum(float *)+0x280 in /src/demo.cu:46 [4 hazards]
=========     and Read access at sum(float *)+0x290 in /src/demo.cu:46 [1,200 hazards]
=========     and Write access at sum(float *)+0xf0 in /src/demo.cu:40 [1 hazard]
=========
"""


def places(finding):
    return [(place.function, place.file, place.line) for place in finding.places]


@pytest.mark.parametrize("address", ["Address 0x87654320", "Access at 0x0", "Access to 0x74505bcccca0"])
def test_an_invalid_access_has_its_call_stack_and_no_addresses(address):
    output = parse_output(INLINED.format(address=address))
    (finding,) = output.findings

    assert places(finding) == [
        ("store()", "/src/my kernels/demo.cu", 39),
        ("void scale<(int)4>(float *)", "/src/demo.cu", 44),
    ]
    assert finding.detail == (
        "by thread (0,0,0) in block (0,0,0): the address is out of bounds and is 1,024 bytes before the nearest "
        "allocation of size 4 bytes"
    )
    assert (output.reports, output.remarks, output.failures) == (1, [], [])


@pytest.mark.parametrize(
    ("frame", "place"),
    [
        ("matmul+0xec0 in /src/matmul.py:43", ("matmul", "/src/matmul.py", 43)),
        ("0xda0 in /src/moe.py:175:moe", ("moe", "/src/moe.py", 175)),
        ("0x3b0 in void ns::scale<float>(float*)", ("void ns::scale<float>(float*)", None, None)),
        ("scale(float *)+0x50", ("scale(float *)", None, None)),
    ],
)
def test_each_versions_form_of_a_place_is_read(frame, place):
    (finding,) = parse_output(f"========= Invalid __shared__ read of size 4 bytes\n=========     at {frame}\n").findings
    assert places(finding) == [place]


def test_the_hazards_between_two_lines_are_summed():
    found = [([place.access for place in race.places], race.count) for race in parse_output(RACE).findings]
    assert found == [(["write", "read"], 1204), (["write", "write"], 1)]


def test_half_a_race_report_is_not_taken_for_the_tools_own_failure():
    output = parse_output(RACE.splitlines(keepends=True)[0])
    assert (output.findings, output.failures, output.remarks) == ([], [], [])


def test_the_tools_own_errors_and_warnings_are_no_findings():
    error = (
        "Internal Sanitizer Error: The Sanitizer encountered an error while launching k and didn't track the launch."
    )
    warning = "Warning: Detected overflow of tracked cuda::barrier structures. Results might be incorrect."
    output = parse_output(f"========= {error}\n=========\n========= {warning}\n")
    assert (output.findings, output.failures, output.remarks) == ([], [error], [warning])


@pytest.mark.parametrize(("place", "level"), [(" in /src/cluster.cu:10", "error"), ("", "warning")])
def test_a_race_with_another_blocks_end_is_judged_as_a_race(place, level):
    text = f"========= Potential invalid __shared__ read of size 4 bytes\n=========     at remote()+0x170{place}\n"
    assert list(map(level_of, parse_output(text).findings)) == [level]


@pytest.mark.parametrize(
    ("file", "own"),
    [
        ("/home/me/cuda-kernels/include/tile.cuh", True),
        ("/usr/local/cuda-13.0/include/cooperative_groups.h", False),
        ("/src/third_party/cutlass/include/cute/arch/copy_sm90.hpp", False),
        ("/env/lib/python3.12/site-packages/triton/language/standard.py", False),
        ("/tmp/torchinductor_me/ab/cab.py", False),
    ],
)
def test_a_librarys_lines_are_not_the_users(file, own):
    assert code_place("kernel", file, 1).own == own
