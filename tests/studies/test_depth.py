import pytest

from dualmode.runs.records import Work
from dualmode.studies.depth import fit_depth
from tests.results.runs import published
from tests.studies.groups import group, timed

PEAK = 4096 * 132 * 1980e-6


def rows(tflops, blocks=None, tile="128x128x32", math=None, **fields):
    """`tflops` is by depth, from 2 stages up."""
    work, infos = Work(flops=1e12, math=math), [{"blocks_per_sm": b} for b in blocks] if blocks else [{}] * len(tflops)
    return [
        timed("cutlass", {"m": 8192, "tile": tile, "stages": stages}, 1e6 / rate, work, info=info, **fields)
        for stages, (rate, info) in enumerate(zip(tflops, infos, strict=True), 2)
    ]


def study(*args, **kwargs):
    (found,) = fit_depth(group(*rows(*args, **kwargs)))
    return found


SATURATING = [600 * s / (s + 1.5) for s in range(2, 7)]


def test_the_plain_fit_recovers_the_ceiling_and_kappa():
    fit = study(SATURATING).plain
    assert (fit.ceiling_tflops, fit.kappa, fit.gamma) == (pytest.approx(600, 1e-4), pytest.approx(1.5, 1e-4), None)
    assert fit.testable
    assert fit.held_out_error_pct < 0.01


def test_the_occupancy_factor_explains_a_fall_that_the_plain_fit_overshoots():
    blocks = [4, 4, 2, 2, 1]
    found = study([rate * (b / 4) ** 0.3 for rate, b in zip(SATURATING, blocks, strict=True)], blocks)
    fit = found.with_occupancy
    assert (fit.ceiling_tflops, fit.kappa, fit.gamma) == pytest.approx((600, 1.5, 0.3), rel=1e-3)
    assert fit.mean_error_pct < 0.01
    assert found.plain.predictions[-1].error_pct > 10
    assert found.description == "cutlass: of 5 depths, S = 3 is fastest, at 400 TFLOP/s."


def test_three_depths_test_two_parameters_but_not_three():
    found = study([315, 449, 432], [2, 2, 1])
    assert found.plain.testable
    assert not found.with_occupancy.testable
    assert found.with_occupancy.held_out_error_pct is None
    assert "3 depths are too few to test 3 parameters" in found.occupancy_description


def test_two_depths_test_nothing():
    found = study([300, 400], [2, 1])
    assert "2 depths are too few to test 2 parameters" in found.plain.description
    assert found.with_occupancy is None
    assert "too few to fit 3 parameters" in found.occupancy_description


def test_a_held_out_depth_is_predicted_from_the_others_alone():
    last = study([*SATURATING[:4], 240]).plain.predictions[-1]
    assert last.held_out_tflops == pytest.approx(480, rel=1e-4)
    assert last.held_out_error_pct == pytest.approx(100, rel=1e-3)
    assert 0 < last.error_pct < 100


def test_a_factor_that_one_depth_alone_sets_does_not_predict_that_depth():
    fit = study([*SATURATING[:4], 240], [2, 2, 2, 2, 1]).with_occupancy
    assert fit.mean_error_pct < 0.01
    assert fit.predictions[-1].held_out_error_pct == pytest.approx(100, rel=1e-3)


def test_constant_or_unknown_occupancy_is_said_and_not_fitted():
    assert study(SATURATING, [2] * 5).occupancy_description.startswith("An SM holds 2 blocks at every depth")
    assert "do not record blocks_per_sm" in study(SATURATING).occupancy_description


def test_the_ceiling_stays_under_the_cards_peak():
    found = study([200, 300, 400, 500], math="fp16")
    assert found.plain.ceiling_tflops == pytest.approx(PEAK, rel=1e-4)


def test_each_tile_is_its_own_study_and_a_skipped_depth_is_left_out():
    skipped = rows(SATURATING, tile="256x128x32", status="skipped")[-1]
    studies = fit_depth(group(*rows(SATURATING), *rows(SATURATING[:4], tile="256x128x32"), skipped))
    assert [(s.title, len(s.points)) for s in studies] == [
        ("cutlass (tile=128x128x32)", 5),
        ("cutlass (tile=256x128x32)", 4),
    ]


def test_one_depth_or_no_depth_axis_is_no_study():
    assert fit_depth(group(*rows([300]))) == ()
    assert fit_depth(group(*(timed("cutlass", {"m": m}, 1.0, Work(flops=m)) for m in (1, 2, 3)))) == ()


def test_the_recorded_depths_give_the_errors_in_the_manual():
    cutlass = next(g for g in published("gemm-depth").groups if "stages" in g.axes)
    fits = [found.plain for found in fit_depth(cutlass)]
    assert [(round(fit.mean_error_pct, 1), round(fit.held_out_error_pct)) for fit in fits] == [(5.6, 14), (8.4, 20)]
