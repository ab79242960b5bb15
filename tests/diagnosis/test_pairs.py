"""The score on recorded slow and fixed pairs of kernels."""

import runpy
import tarfile
from types import SimpleNamespace

import pytest

import dualmode as dm
from dualmode.exports.readers import read_export
from tests.conftest import ROOT
from tests.diagnosis.kernels import DATA, diagnose
from tests.results.runs import published

ARCHIVES = sorted((DATA / "pairs").glob("*.tar.xz"))


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/diagnosis_score.py")))


@pytest.fixture(scope="module")
def recordings(script):
    return {archive.name: script.load(archive) for archive in ARCHIVES}


@pytest.fixture(scope="module")
def pairs(recordings):
    return {pair.name: pair for each in recordings.values() for pair in each}


@pytest.mark.parametrize("name", [archive.name for archive in ARCHIVES])
def test_the_cause_and_its_gain_are_right_often_enough(script, recordings, name):
    score = script.score(recordings[name])
    assert score.pairs >= 24
    assert (score.cause_first >= 0.9, score.error <= 0.2, score.inside >= 0.8, score.width <= 2) == (True,) * 4
    assert (score.named >= 0.5, score.contradicted <= 0.1) == (True, True)


def test_the_manuals_tables_are_the_recorded_ones(script, recordings, capsys):
    script.print_tables(list(recordings.values()))
    manual = (ROOT / "docs/diagnosis.md").read_text()
    assert [table in manual for table in capsys.readouterr().out.split("\n\n")] == [True, True]


def test_the_manuals_findings_are_the_recorded_ones(pairs):
    counted, uncounted = pairs["matrix_vector"].first, pairs["add_bias"].rows["slow"].lead.finding
    transpose = published("transpose").rows[3]
    lines = [counted.headline, counted.gain, uncounted.headline, uncounted.gain, uncounted.advice]
    lines += [transpose.lead.finding.headline, *transpose.share_remarks()]
    manual = (ROOT / "docs/diagnosis.md").read_text()
    assert [line for line in map(str, lines) if line not in manual] == []


def test_fp64_is_named_where_long_functions_dwarf_the_conversions(script, pairs):
    assert [pairs[name].first.cause for name in script.FITTED] == ["fp64", "fp64"]


def test_a_kernel_time_that_the_trace_lengthened_has_a_note(pairs):
    rows = [row for pair in pairs.values() for row in pair.rows.values()]
    noted = [row for row in rows if "trace-overhead" in [note.code for note in row.notes]]
    assert len(noted) >= 20
    assert noted == [row for row in rows if row.kernel_time_us > 1.05 * row.time.value + 0.3]


def test_a_slow_kernel_without_a_finding_is_told_what_was_not_seen(tmp_path):
    with tarfile.open(DATA / "pairs/set-aside-h200.tar.xz") as packed:
        packed.extractall(tmp_path, [m for m in packed if m.name.startswith("timed/")], filter="data")
    block = str(dm.load(tmp_path / "timed")).partition("key_scores on")[2].partition("median_filter on")[0]
    assert "slow   Nothing in the trace or the compiled code explains this kernel's time." in block
    assert "Not checked: uncoalesced accesses, bank conflicts" in block


@pytest.mark.parametrize(("major", "advice"), [(9, "If a 10-bit"), (7, "If fp16 is precise"), (6, None)])
def test_tensor_cores_are_advised_in_the_types_that_the_card_has(tmp_path, major, advice):
    with tarfile.open(DATA / "pairs/set-aside-h200.tar.xz") as packed:
        packed.extract("slow/profile.raw.csv", tmp_path, filter="data")
    export = read_export(tmp_path / "slow/profile.raw.csv")
    export.metrics["device__attribute_compute_capability_major"] = major
    (position,) = export.launches.index[export.launches["kernel"].str.contains("xmma_gemm")]
    said = [each.advice for each in diagnose(export, position).findings if each.code == "no-tensor-cores"]
    assert [advice in each for each in said] == [True] * bool(advice)


def test_a_triton_kernel_is_told_of_tritons_knobs(pairs):
    triton = [pair for name, pair in pairs.items() if name.startswith("triton_")]
    assert len(triton) >= 10
    for pair in triton:
        advice = pair.first.advice + pair.counted["slow"].occupancy.advice
        advice += pair.rows["slow"].uncounted.occupancy.advice
        assert not any(word in advice for word in ("float4", "#pragma", "nvcc", "tile[", "__launch_bounds__")), advice
        assert pair.first.location is None or ".py:" in pair.first.location
    assert "num_warps" in pairs["triton_spills"].first.advice
    assert "num_warps" in pairs["triton_small_block"].rows["slow"].lead.finding.advice
    product = pairs["triton_one_stage"]
    assert "num_stages" in product.counted["fixed"].findings[0].advice
    assert "num_stages" in product.rows["fixed"].lead.finding.advice
    assert "float4" in pairs["residual"].first.advice


def test_a_cause_is_placed_at_its_line(pairs):
    for name, words in {
        "decay_in_double": "C(0.9)",
        "converted_counter": "float(at)",
        "transpose": "out[x * n",
    }.items():
        file, _, number = pairs[name].first.location.partition(":")
        assert words in (ROOT / "scripts/pairs" / file).read_text().splitlines()[int(number) - 1]
