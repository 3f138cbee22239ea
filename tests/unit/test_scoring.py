"""KID and its standard error, against the definition and against repeated draws."""

import itertools

import numpy as np
import pytest
import torch

from tools import scoring
from tools.scoring import Estimate, compute_kid


@pytest.fixture
def draw():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator)


def compute_reference_kid(samples, references):
    """The unbiased squared MMD with the cubic kernel, pair by pair in float64."""

    def compute_mean_kernel(pairs):
        return np.mean([(np.dot(first, second) / len(first) + 1) ** 3 for first, second in pairs])

    samples, references = samples.double().numpy(), references.double().numpy()
    within = sum(compute_mean_kernel(itertools.combinations(features, 2)) for features in (samples, references))
    return 1000 * (within - 2 * compute_mean_kernel(itertools.product(samples, references)))


@pytest.mark.parametrize(("sample_count", "reference_count"), [(3, 3), (40, 79), (79, 40), (60, 3)])
def test_kid_equals_its_definition_across_blocks(draw, monkeypatch, sample_count, reference_count):
    monkeypatch.setattr(scoring, "KERNEL_BLOCK_ROW_COUNT", 16)
    samples, references = draw(sample_count, 8) + 0.3, draw(reference_count, 8)
    kid = compute_kid(samples, references)
    assert kid.value == pytest.approx(compute_reference_kid(samples, references), rel=1e-9)
    assert 0 < kid.error < np.inf


def test_kid_is_independent_of_order(draw):
    samples, references = (torch.cat([draw(count, 8) + 1, draw(count, 8) - 1]) for count in (10, 30))
    expected = compute_kid(samples, references)
    interleaved = compute_kid(samples, references.view(2, 30, 8).transpose(0, 1).flatten(0, 1))
    assert (interleaved.value, interleaved.error) == pytest.approx((expected.value, expected.error), rel=1e-9)
    assert compute_kid(samples.flip(0), references).value == pytest.approx(expected.value, rel=1e-9)


@pytest.mark.parametrize(("sample_count", "reference_count"), [(200, 40), (40, 200)])
def test_error_of_kid_and_of_paired_difference_matches_spread_of_repeats(draw, sample_count, reference_count):
    scores, differences = [], []
    for _ in range(200):
        samples, references = draw(sample_count, 16) + 0.6, draw(reference_count, 16)
        scores.append(compute_kid(samples, references))
        differences.append(compute_kid(samples - 0.05, references) - scores[-1])
    for estimates in (scores, differences):
        spread = np.std([estimate.value for estimate in estimates])
        assert np.mean([estimate.error for estimate in estimates]) == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("prompt_indices", [torch.arange(1000) // 100, torch.arange(1000) % 10], ids=["runs", "cycle"])
def test_error_is_not_inflated_by_samples_in_prompt_order(draw, prompt_indices):
    values = prompt_indices + draw(1000)
    assert Estimate.from_mean(values).error == pytest.approx(values.std().item() / 1000**0.5, rel=0.25)


def test_mean_has_textbook_error_and_arithmetic_is_paired(draw):
    values = draw(10).double() + 5
    mean = Estimate.from_mean(values)
    assert (mean.value, mean.error) == pytest.approx((values.mean().item(), values.std().item() / 10**0.5))
    assert (Estimate.from_mean(values + 0.02) - mean).format(1, 100) == "2.0 ± 0.0"
    assert (Estimate.from_mean(values * 3) / mean).format(3) == "3.000 ± 0.000"
