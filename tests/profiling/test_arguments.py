import re
from pathlib import Path

import pytest

from dualmode.errors import UsageError
from dualmode.profiling.arguments import ProfilerJob, ncu_arguments, nsys_arguments
from dualmode.runs.settings import ProfileSettings
from tests.scripted.profilers import split


def ncu(purpose="counters", cache="cold", **settings):
    return ncu_arguments(ProfilerJob(Path("ncu"), purpose, Path("/run/50%"), ProfileSettings(**settings), cache))


def nsys(own_program=False, program="true", **settings):
    return nsys_arguments(
        ProfilerJob(Path(program), "trace", Path("/run/50%"), ProfileSettings(**settings), "cold", own_program)
    )


def options(arguments):
    return split(arguments)[0]


def test_counters_are_the_full_set_with_sources_and_ranges():
    assert options(ncu()) == {
        "--clock-control": "none",
        "--log-file": "/run/50%/ncu.log",
        "--export": "/run/50%%/profile.ncu-rep",
        "--nvtx": "",
        "--target-processes": "all",
        "--profile-from-start": "off",
        "--import-source": "yes",
        "--cache-control": "all",
        "--set": "full",
    }
    assert options(ncu(cache="warm"))["--cache-control"] == "none"


def test_the_cache_proof_is_one_undisturbed_pass_whatever_else_was_asked():
    asked = ncu("cache", section_set="full", kernel="k", ncu_args=("--cache-control", "all"), metrics=("m",))
    assert asked == ncu("cache")
    assert options(asked)["--cache-control"] == "none"
    assert "--set" not in asked


def test_the_cache_proof_asks_for_dram_bytes_by_whichever_name_the_card_has():
    pattern = options(ncu("cache"))["--metrics"].removeprefix("regex:")
    wanted = [f"dram__bytes_{kind}.sum" for kind in ("read", "write", "op_read", "op_write")]
    others = ["dram__bytes.sum", "dram__bytes_read.avg", "dram__bytes_read.sum.per_second"]
    assert list(filter(re.compile(pattern).search, [*wanted, *others])) == wanted
    assert re.search(pattern, "gpu__time_duration.sum")


def test_named_sections_or_metrics_replace_the_full_set_and_keep_the_duration():
    chosen = ncu(sections=("Occupancy", "LaunchStats"))
    assert chosen[-2:] == ["--section=Occupancy", "--section=LaunchStats"]
    assert "--set" not in chosen
    assert options(ncu(metrics=("a.sum",)))["--metrics"] == "a.sum,gpu__time_duration.sum"
    assert "--set" not in ncu(metrics=("a.sum",))


@pytest.mark.parametrize(
    "words",
    [
        ("--clock-control", "base"),
        ("--clock-control=reset",),
        ("--clock-c", "base"),
        ("--cl=base",),
        ("--clock-control", "none", "--clock", "base"),
        ("--clock-control=nonesuch",),
    ],
)
def test_no_further_argument_can_change_the_clocks(words):
    with pytest.raises(UsageError, match="never changes a GPU's clocks"):
        ncu(ncu_args=words)


@pytest.mark.parametrize("words", [("--clock-control", "none"), ("--clock-control=none",)])
def test_asking_for_unlocked_clocks_changes_nothing(words):
    assert ncu(ncu_args=words) == ncu()
    assert ncu()[:2] == ["--clock-control", "none"]


@pytest.mark.parametrize("word", ["@options.txt", "-o", "-oreport", "--export=x", "--log-file", "--import", "--"])
def test_arguments_that_would_lose_the_report_are_refused(word):
    with pytest.raises(UsageError, match="cannot be passed on to ncu"):
        ncu(ncu_args=(word,))


def test_a_further_argument_replaces_the_default_since_neither_tool_takes_an_option_twice():
    assert "--cache-control" not in ncu(ncu_args=("--cache-c", "none"))
    assert "--launch-count" not in ncu(launch_count=100, ncu_args=("-c", "5"))
    assert "--nvtx" in ncu(ncu_args=("--nvtx-include", "step/", "--import-source", "no"))
    assert "--trace" not in options(nsys(nsys_args=("-t", "cuda,osrt"))[1:])
    assert "--capture-range-end=none" in nsys(nsys_args=("--capture-range=nvtx",))


def test_a_worker_gets_one_report_and_a_program_one_for_each_range():
    assert options(nsys()[1:]) == {
        "--output": "/run/50%%/profile.nsys-rep",
        "--trace": "cuda,nvtx",
        "--sample": "none",
        "--cpuctxsw": "none",
        "--cuda-graph-trace": "node",
        "--capture-range": "cudaProfilerApi",
        "--capture-range-end": "none",
        "--wait": "primary",
    }
    assert "--capture-range-end=repeat:32" in nsys(own_program=True)
    assert not any("wait" in word for word in nsys(own_program=True))
    assert not any("capture" in word for word in nsys(from_start=True))


def test_the_environment_is_discarded_where_nsys_can(tmp_path):
    (program := tmp_path / "nsys").write_text("#!/bin/sh\necho --discard-environment=\n")
    program.chmod(0o755)
    assert "--discard-environment=true" in nsys(program=program)
