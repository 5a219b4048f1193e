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
    assert len(errors) == 34
    assert np.median(errors) <= 0.05
    assert errors.max() <= 0.15


def test_gaps_between_tilings_keep_their_sign_and_half_their_size(calibrate, cases):
    gaps = list(calibrate.gaps(cases, Constants()))
    assert gaps
    assert [gap for gap in gaps if gap.predicted < gap.measured / 2] == []


def test_the_shipped_constants_are_the_fitted_ones(calibrate, cases):
    shipped = np.log([getattr(Constants(), name) / prior for name, prior in calibrate.PRIORS.items()])
    assert calibrate.fit(cases, shipped, rounds=1) == pytest.approx(shipped, abs=0.02)
