from dualmode.report.tables.conclusions import conclusions
from dualmode.report.terminal.report import render
from dualmode.results.model import RunSet
from dualmode.runs.records import Note, Work
from tests.report.test_terminal import table, text
from tests.results.runs import measurement, published, record, spec, write_run


def run(path, records):
    return RunSet.of(write_run(path, records).read())


def timed(workload, n, time_us, fields=None, **params):
    return record(spec(workload, n=n, **params), measurement(time_us, **fields or {}), work=Work(flops=n * 1e9))


def test_workloads_on_the_same_problems_stand_side_by_side(tmp_path):
    records = [timed("blas", 1, 2.0), timed("blas", 2, 8.05), timed("blas", 3, 9.0)]
    records += [timed("mine", n, time_us * n, tile=tile) for n in (1, 2) for tile, time_us in (("a", 5.0), ("b", 4.0))]
    assert table(run(tmp_path, records), "side by side")[1:] == [
        "problem fastest blas mine best of mine",
        "n=1 blas 500 250 (0.50×) tile=b",
        "n=2 mine = blas 248 250 (1.01×) tile=b",
    ]


def test_cublas_has_its_name_and_is_what_the_others_are_measured_against():
    assert table(published("gemm-depth"), "side by side")[-3:-1] == [
        "fastest cuBLAS CUTLASS best of CUTLASS wmma plain wmma double-buffered",
        "cuBLAS 762 491 (0.65×) tile=256x128x32 stages=5 205 (0.27×) 250 (0.33×) !",
    ]
    assert conclusions(published("gemm-depth"))[0].title == "Side by side"


def test_a_library_that_two_workloads_call_is_named_with_each(tmp_path):
    records = [timed(name, 1, 2.0, {"variant": "cublas"}) for name in ("old", "new")]
    assert table(run(tmp_path, records), "side by side")[-2] == "fastest old cuBLAS new cuBLAS"


def test_a_configuration_that_both_workloads_have_is_no_problem_of_its_own(tmp_path):
    times = {("a", 64): 4.0, ("a", 128): 5.0, ("b", 64): 8.0, ("b", 128): 2.0}
    records = [timed(name, 1, time_us, BLOCK=block) for (name, block), time_us in times.items()]
    assert table(run(tmp_path, records), "side by side")[-1] == "b 250 BLOCK=64 500 (2.00×) BLOCK=128"


def product(workload, m, n, time_us, math="fp16", **params):
    return record(spec(workload, m=m, n=n, **params), measurement(time_us), work=Work(flops=m * n * 1e6, math=math))


def test_a_kernel_is_set_beside_the_library_at_its_own_precision(tmp_path):
    records = [product("blas", 8, 8, us, math, dtype=math) for math, us in (("fp32", 8.0), ("fp16", 1.0))]
    lines = table(run(tmp_path, [*records, product("mine", 8, 8, 4.0, "fp32")]), "side by side")
    assert ("dtype=fp32" in " ".join(lines), lines[-1]) == (True, "mine 8.00 16.0 (2.00×)")


def test_an_unrelated_workload_does_not_merge_shapes_of_equal_work(tmp_path):
    times = {("blas", 2, 8): 1.0, ("blas", 8, 2): 4.0, ("mine", 2, 8): 2.0, ("mine", 8, 2): 2.0}
    records = [*(product(*key, us) for key, us in times.items()), timed("softmax", 1, 5.0)]
    assert table(run(tmp_path, records), "side by side")[2:] == [
        "m=2 n=8 blas 16.0 8.00 (0.50×)",
        "m=8 n=2 mine 4.00 8.00 (2.00×)",
    ]


def test_workloads_that_only_move_bytes_stand_side_by_side_too(tmp_path):
    records = [record(spec(name, n=1), measurement(us), work=Work(bytes=1e6)) for name, us in (("a", 2.0), ("b", 1.0))]
    heading, _, line = table(run(tmp_path, records), "side by side")
    assert ("GB/s" in heading, line) == (True, "b 500 1,000 (2.00×)")


def test_workloads_that_were_timed_differently_are_marked(tmp_path):
    lines = table(run(tmp_path, [timed("a", 1, 4.0), timed("b", 1, 2.0, {"cache": "warm"})]), "side by side")
    assert lines[-2].startswith("b ? ")
    assert "different timers or cache states" in lines[-1]


def test_workloads_that_only_share_an_axis_name_do_not(reference):
    assert "side by side" not in text(render(reference))


def test_every_cliff_has_its_fall_its_padding_and_its_cause():
    lines = table(published("gemm-sweep"), "cliffs")
    assert lines[1:3] == [
        "from to fall pad to saves likely cause",
        "2048 2049 87% 2560 74% not a multiple of 8; falls back to a kernel for sm_75",
    ]
    assert "1024 1025 83% 1536 64% not a multiple of 8; falls back to a kernel for sm_75" in lines
    assert sum("not a multiple" in line for line in lines) == 8


def test_the_terminal_shows_the_deepest_of_many_cliffs_and_the_page_all(tmp_path):
    results = run(tmp_path, [timed("saw", n, n * (1 + n % 2 * n / 10)) for n in range(2, 62)])
    lines = table(results, "cliffs")
    assert (lines[2].split()[:2], lines[-1]) == (["60", "61"], "… and 10 more, in the page")
    assert len(conclusions(results)[0].rows) == 30


def test_a_padding_of_unequal_sides_names_its_axes(tmp_path):
    shapes = {(1001, 64): 9.0, (1024, 64): 5.0, (4096, 32): 7.0}
    records = [record(spec("mm", m=m, n=n), measurement(us), work=Work(flops=m * n)) for (m, n), us in shapes.items()]
    assert table(run(tmp_path, records), "padding")[1:] == [
        "m×n time pad to padded time saves",
        "1001×64 9.00 µs 1024×64 5.000 µs 44%",
    ]


def test_the_winner_of_each_problem_is_named_with_its_ties_and_its_doubt(tmp_path):
    doubt = {"notes": (Note("imprecise", "It is."),)}
    records = [timed("k", 1, us, BLOCK=block) for block, us in ((64, 10.0), (128, 10.1), (256, 12.0), (512, 30.0))]
    records += [timed("k", 2, 40.0, BLOCK=64), timed("k", 2, 20.0, doubt, BLOCK=128)]
    results = run(tmp_path, records)
    assert table(results, "winners")[:4] == [
        "winners · the fastest over BLOCK",
        "problem best time TFLOP/s next slower slowest tied with",
        "n=1 BLOCK=64 10.00 µs 100 +20% +200% BLOCK=128",
        "n=2 BLOCK=128 20.00 µs ! 100 +100% +100%",
    ]
    marks = [[word for word in line.split() if word in ("best", "tied")] for line in table(results, "k on")[2:8]]
    assert marks == [["best"], ["tied"], [], [], [], ["best"]]


def test_a_sweep_of_sizes_alone_has_no_winner():
    assert "standing" not in text(render(published("gemm-sweep")))
    assert [each.title for each in conclusions(published("gemm-sweep"))] == ["Cliffs", "Padding"]
