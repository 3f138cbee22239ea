"""The reference: the paper's equations in float64 and in its own terms. Shares no code with the pack."""

import torch


def compute_inner_product(a, b, weights=1.0):
    weights = torch.as_tensor(weights, dtype=torch.float64, device=a.device)
    return (a.double() * b.double() * weights).flatten(1).sum(1).view(-1, *[1] * (a.ndim - 1))


def project_vector(vector, onto, weights=1.0):
    return onto.double() * compute_inner_product(vector, onto, weights) / compute_inner_product(onto, onto, weights)


def apply_step_rule(before, after, eta, radial=1.0, weights=1.0):
    """Algorithm 1, line 10, with the normal scale of Eq. 21."""
    update = after.double() - before.double()
    normal = project_vector(update, before, weights)
    return before + radial * normal + eta * (update - normal)


def compute_guidance_factor(guided, cond, eta, weights=1.0):
    """Return the balanced rule's k, as defined in docs/method.md."""
    guidance = guided.double() - cond.double()
    damping = 64 * max(eta - 1, 0)
    return (
        1 + damping * compute_inner_product(guidance, guidance, weights) / compute_inner_product(cond, cond, weights)
    ) ** -0.5


def apply_balanced_rule(before, after, unguided_after, eta, radial=1.0, weights=1.0, k=None):
    k = compute_guidance_factor(after, unguided_after, eta, weights) if k is None else k
    unguided = unguided_after.double() - before.double()
    return apply_step_rule(before, after, k * eta, radial, weights) + (1 - k) * (
        unguided - project_vector(unguided, before, weights)
    )


def compute_aligned_noise(x, eps_cond, eps_uncond, scaling, weights=1.0):
    """Eq. 24, 25 and 28."""
    residual = eps_cond.double() - eps_uncond.double()
    aligned = project_vector(eps_cond, residual - project_vector(residual, x, weights), weights)
    if scaling == "fixed":
        return aligned
    return (
        aligned
        * compute_inner_product(residual, residual, weights).sqrt()
        / (compute_inner_product(aligned, aligned, weights).sqrt() + 1e-12)
    )


def compute_cfg_term(x, cond, uncond, scaling, weights=1.0):
    """Eq. 27's term at sigma 1, where noise is the latent minus the denoised prediction."""
    return -compute_aligned_noise(x, x.double() - cond, x.double() - uncond, scaling, weights)


def compute_distance(a, b):
    return torch.linalg.vector_norm(a.double() - b.double()).item()


def assert_matches(result, expected, stock, tolerance=1e-3):
    """Assert that the error is at most `tolerance` times the distance from `stock` to `expected`."""
    effect = compute_distance(expected, stock)
    assert effect > 1e-3 * compute_distance(stock, 0 * stock), (
        "expected differs from stock by less than 0.1% of its norm"
    )
    assert compute_distance(result, expected) <= tolerance * effect
