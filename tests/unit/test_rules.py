"""The rules against the paper's equations. Needs only torch and pytest; the CUDA cases skip without a GPU."""

import pytest
import torch

from comfyui_tag.nodes.core import amplify_balanced, amplify_guidance, amplify_step
from support import paper

SHAPES = [(1, 4, 16, 16), (3, 4, 9, 7), (2, 8, 50), (2, 4, 1, 6, 6), (2, 3, 5, 6, 6), (5, 2), (2, 4, 128, 128)]
SEEDS = range(10)


def create_tensors(device, shape, count, seed=0):
    """Correlated tensors, as a latent and its predictions are."""
    generator = torch.Generator().manual_seed(seed)
    shared = torch.randn(shape, generator=generator)
    return [(0.7 * shared + torch.randn(shape, generator=generator)).to(device) for _ in range(count)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("eta", "radial"), [(1.15, 1.0), (0.5, 1.0), (1.0, 1.2), (2.0, 0.7)])
@pytest.mark.parametrize("masked", [False, True])
def test_step_rule_is_algorithm_1(device, shape, eta, radial, masked):
    x, denoised, logits = create_tensors(device, shape, 3)
    mask = logits.sigmoid() if masked else None
    expected = paper.apply_step_rule(x, denoised, eta, radial, mask if masked else 1.0)
    paper.assert_matches(amplify_step(x, denoised, eta, radial, mask=mask), expected, denoised, 1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("scaling", ["fixed", "adaptive"])
@pytest.mark.parametrize("masked", [False, True])
def test_cfg_rule_is_eq_24_to_28(device, shape, scaling, masked):
    x, denoised, cond, uncond, logits = create_tensors(device, shape, 5)
    mask = logits.sigmoid() if masked else None
    expected = denoised + 2 * paper.compute_cfg_term(x, cond, uncond, scaling, mask if masked else 1.0)
    result = amplify_guidance(x, denoised, cond, uncond, 2.0, scaling == "adaptive", mask=mask)
    paper.assert_matches(result, expected, denoised, 1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_radial_component_is_preserved(device, seed):
    x, denoised = create_tensors(device, (3, 4, 8, 8), 2, seed)
    result = amplify_step(x, denoised, 1 + seed / 3)
    torch.testing.assert_close(
        paper.compute_inner_product(result - x, x), paper.compute_inner_product(denoised - x, x), rtol=1e-5, atol=0
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_first_order_gain_increases_with_eta_per_theorem_4_1(device, seed):
    x, denoised = create_tensors(device, (3, 4, 8, 8), 2, seed)
    score = denoised - x  # Tweedie's formula at sigma 1.
    gains = torch.stack(
        [paper.compute_inner_product(amplify_step(x, denoised, eta) - x, score) for eta in (1, 1.5, 2, 2.5)]
    )
    tangential = score - paper.project_vector(score, x)
    assert (gains.diff(dim=0) > 0).all()
    torch.testing.assert_close(
        gains.diff(dim=0)[0] / 0.5, paper.compute_inner_product(tangential, tangential), rtol=1e-4, atol=0
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("eta", "radial"), [(1.1, 1.0), (0.5, 1.0), (2.0, 0.7)])
@pytest.mark.parametrize("masked", [False, True])
def test_balanced_rule_is_as_documented(device, shape, eta, radial, masked):
    x, denoised, cond, logits = create_tensors(device, shape, 4)
    mask = logits.sigmoid() if masked else None
    expected = paper.apply_balanced_rule(x, denoised, cond, eta, radial, mask if masked else 1.0)
    paper.assert_matches(amplify_balanced(x, denoised, cond, eta, radial, mask=mask), expected, denoised, 1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_balanced_rule_is_the_papers_without_guidance_and_continuous_at_off(device, seed):
    x, denoised, cond = create_tensors(device, (3, 4, 8, 8), 3, seed)
    unguided = amplify_balanced(x, denoised, denoised, 1.3)
    paper.assert_matches(unguided, paper.apply_step_rule(x, denoised, 1.3), denoised, 1e-4)
    for excess in (0, 1e-5, 1e-4, 1e-3):
        change = amplify_balanced(x, denoised, cond, 1 + excess) - denoised
        assert change.norm() <= 100 * excess * denoised.norm()


RULES = {
    "balanced": lambda x, d, c, u, **kwargs: amplify_balanced(x, d, c, 1.3, 0.9, **kwargs),
    "step": lambda x, d, c, u, **kwargs: amplify_step(x, d, 1.3, 0.9, **kwargs),
    "fixed": lambda x, d, c, u, **kwargs: amplify_guidance(x, d, c, u, 2.0, False, **kwargs),
    "adaptive": lambda x, d, c, u, **kwargs: amplify_guidance(x, d, c, u, 2.0, True, **kwargs),
}
parametrize_rules = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


@parametrize_rules
@pytest.mark.parametrize("seed", SEEDS)
def test_batch_item_equals_its_unbatched_result(device, rule, seed):
    tensors = create_tensors(device, (4, 4, 8, 8), 4, seed)
    unbatched = [rule(*(tensor[i : i + 1] for tensor in tensors)) for i in range(4)]
    torch.testing.assert_close(rule(*tensors), torch.cat(unbatched))


@parametrize_rules
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_dtype_is_preserved_without_overflow(device, rule, dtype):
    tensors = [(14 * tensor).to(dtype) for tensor in create_tensors(device, (1, 4, 128, 128), 4)]
    torch.testing.assert_close(rule(*tensors), rule(*(t.double() for t in tensors)).to(dtype), atol=1e-3, rtol=8e-3)


@parametrize_rules
@pytest.mark.parametrize("batch_size", [1, 2])
def test_gradients_agree_with_finite_differences(device, rule, batch_size):
    tensors = [tensor.double().requires_grad_() for tensor in create_tensors(device, (batch_size, 2, 3), 4)]
    assert torch.autograd.gradcheck(rule, tensors)


@parametrize_rules
@pytest.mark.parametrize("batch_size", [1, 2])
def test_autocast_does_not_lower_the_precision(device, rule, batch_size):
    tensors = create_tensors(device, (batch_size, 4, 32, 32), 4)
    with torch.autocast(device, torch.bfloat16):
        result = rule(*tensors)
    assert torch.equal(result, rule(*tensors))


@parametrize_rules
def test_result_is_independent_of_memory_format_and_inputs_are_not_mutated(device, rule):
    tensors = create_tensors(device, (2, 4, 64, 64), 4)
    strided = [tensor.contiguous(memory_format=torch.channels_last) for tensor in tensors]
    torch.testing.assert_close(rule(*strided), rule(*tensors))
    assert torch.equal(torch.stack(tensors), torch.stack(create_tensors(device, (2, 4, 64, 64), 4)))


@parametrize_rules
@pytest.mark.parametrize("batch_size", [1, 2])
def test_disabling_autograd_changes_neither_result_nor_inputs(device, rule, batch_size):
    shape = (batch_size, 4, 8, 8)
    tensors = create_tensors(device, shape, 4)
    with torch.no_grad():
        result = rule(*tensors)
    assert torch.equal(torch.stack(tensors), torch.stack(create_tensors(device, shape, 4)))
    assert torch.equal(result, rule(*tensors))


@parametrize_rules
@pytest.mark.parametrize("zeroed", [[0], [1], [2], [3], [0, 1, 2, 3], [4]])
def test_zeros_stay_finite(device, rule, zeroed):
    *tensors, mask = (t * (i not in zeroed) for i, t in enumerate(create_tensors(device, (2, 4, 8, 8), 5)))
    assert rule(*tensors, mask=mask.abs()).isfinite().all()


@pytest.mark.parametrize("adaptive", [False, True])
def test_cfg_rule_skips_only_the_items_with_nothing_to_amplify(device, adaptive):
    x, denoised, cond, uncond = create_tensors(device, (4, 4, 8, 8), 4)
    cond[0], uncond[1], uncond[2] = 0, cond[1], cond[2].nextafter(x[2])
    result = amplify_guidance(x, denoised, cond, uncond, 2.0, adaptive)
    assert [torch.equal(a, b) for a, b in zip(result, denoised, strict=True)] == [True, True, True, False]


def test_step_rule_is_accurate_at_sigma_700(device):
    noise, denoised = create_tensors(device, (1, 4, 72, 72), 2)
    x = denoised + 700 * noise
    paper.assert_matches(amplify_step(x, denoised, 1.1), paper.apply_step_rule(x, denoised, 1.1), denoised, 1e-4)


@parametrize_rules
def test_result_is_a_plain_tensor_that_is_also_its_own_prediction(device, rule):
    tensors = [tensor.requires_grad_() for tensor in create_tensors(device, (2, 4, 8, 8), 4)]
    result = rule(*tensors)
    assert type(result) is torch.Tensor
    assert torch.equal(result.prediction, result)
    assert result.prediction.requires_grad
