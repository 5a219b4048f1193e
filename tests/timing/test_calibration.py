import numpy as np
import pytest

from tilemu.emulator.timing import Constants


@pytest.fixture(scope="module")
def calibrate(import_benchmark):
    return import_benchmark("calibrate")


@pytest.fixture(scope="module")
def cases(calibrate):
    return calibrate.load_cases()


def test_errors_meet_the_targets(cases):
    errors = np.abs([case.error(Constants()) for case in cases])
    assert len(errors) == 37 + 85
    assert np.median(errors) <= 0.05
    assert errors.max() <= 0.20


def test_gaps_between_tilings_keep_their_sign_and_half_their_size(calibrate, cases):
    gaps = list(calibrate.gaps(cases, Constants()))
    assert gaps
    assert [gap for gap in gaps if gap.predicted < gap.measured / 2] == []


def test_the_shipped_constants_are_the_fitted_ones(calibrate, cases):
    """Fitting again makes the squared misfits hardly smaller."""
    shipped = calibrate.shipped_point()
    fitted = calibrate.improve(cases, shipped, calibrate.slopes_at(cases, shipped))
    before, after = (np.square(calibrate.misfits(cases, point)[1]).sum() for point in (shipped, fitted))
    assert after > 0.9 * before
