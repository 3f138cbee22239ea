import pytest
import torch

from support import networks, paper
from support.graphs import (
    STEP_VARIANTS,
    Graph,
    add_reference_cfg_term,
    add_reference_step_rule,
    create_network_graph,
    create_noise,
    parametrize_node_variants,
    select_sampler,
)
from tools.host import call_node

BINARY_MASK = (torch.arange(8) < 5).float().expand(1, 1, 8, 8)
SOFT_MASK = torch.linspace(0, 1, 8).expand(1, 1, 8, 8)


def create_inpainting_graph(mask, unmasked_scale=1.0):
    image = create_noise(2, 4, 8, 8, seed=5) * torch.where(mask == 0, unmasked_scale, 1.0)
    return Graph(latent={"samples": image, "noise_mask": mask}, has_init_image=True)


def add_masked_reference(graph, node_variant, get_mask):
    """The paper's rule on the model's prediction, with inner products weighted by the mask of that call."""
    if node_variant not in STEP_VARIANTS:

        def compute_term(*arguments):
            return paper.compute_cfg_term(*arguments, get_mask())

        return graph.replace(model=add_reference_cfg_term(graph.model, compute_term=compute_term))
    return graph.replace(model=add_reference_step_rule(graph, node_variant, get_mask))


@parametrize_node_variants
@pytest.mark.parametrize("mask", [BINARY_MASK, SOFT_MASK], ids=["hard", "soft"])
def test_projection_is_within_the_mask(node_variant, mask):
    graph = create_inpainting_graph(mask)
    paper.assert_matches(
        graph.add_tag(node_variant).run(), add_masked_reference(graph, node_variant, lambda: mask).run(), graph.run()
    )


@parametrize_node_variants
@pytest.mark.parametrize("solver", ["euler", "euler_cfg_pp", "dpmpp_2m"])
@pytest.mark.parametrize("sigma_count", [5, 9], ids=["truncated", "complete"])
def test_unmasked_region_equals_the_stock_run(node_variant, solver, sigma_count):
    graph = create_inpainting_graph(BINARY_MASK).replace(sampler=select_sampler(solver))
    graph = graph.replace(sigmas=graph.compute_sigmas()[:sigma_count])
    result, stock = graph.add_tag(node_variant).run(), graph.run()
    assert torch.equal(result[..., 5:], stock[..., 5:])
    assert not torch.equal(result[..., :5], stock[..., :5])


@parametrize_node_variants
@pytest.mark.parametrize("solver", ["euler", "euler_cfg_pp"])
def test_masked_region_is_independent_of_the_unmasked_region(node_variant, solver):
    """The denoiser is elementwise, so only the projection can couple the two regions."""
    unscaled, scaled = (
        create_inpainting_graph(BINARY_MASK, scale).replace(sampler=select_sampler(solver)).add_tag(node_variant).run()
        for scale in (1, 30)
    )
    torch.testing.assert_close(unscaled[..., :5], scaled[..., :5])


@parametrize_node_variants
def test_mask_that_changes_on_every_call(node_variant):
    graph, masks = create_inpainting_graph(SOFT_MASK).apply_patch("DifferentialDiffusion"), []
    recording_model = graph.model.clone()
    differential = recording_model.model_options["denoise_mask_function"]
    recording_model.set_model_denoise_mask_function(lambda *a, **k: masks.append(differential(*a, **k)) or masks[-1])
    expected = add_masked_reference(graph.replace(model=recording_model), node_variant, lambda: masks[-1]).run()
    assert len({mask.sum().item() for mask in masks}) > 4
    paper.assert_matches(graph.add_tag(node_variant).run(), expected, graph.run())


@parametrize_node_variants
def test_all_zero_mask(node_variant):
    graph = create_inpainting_graph(0 * BINARY_MASK)
    assert torch.equal(graph.add_tag(node_variant).run(), graph.run())


@parametrize_node_variants
def test_wan22_preserves_its_first_frame(node_variant):
    image = create_noise(1, 64, 64, 3).sigmoid()
    latent = call_node(
        "Wan22ImageToVideoLatent", vae=networks.create_wan_vae(48), width=64, height=64, length=9, start_image=image
    )
    graph = create_network_graph("wan_5b", 1).replace(latent=latent, has_init_image=True)
    result, stock = graph.add_tag(node_variant).run(), graph.run()
    assert torch.equal(result[:, :, 0], stock[:, :, 0])
    paper.assert_matches(result, add_masked_reference(graph, node_variant, lambda: latent["noise_mask"]).run(), stock)
