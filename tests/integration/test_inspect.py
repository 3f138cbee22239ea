from functools import partial

import comfy.samplers
import pytest
import torch
from comfy_execution.graph_utils import ExecutionBlocker

from benchmarks.speed.measure import measure_peak_bytes
from support import gaussian, networks, paper
from support.graphs import (
    Graph,
    create_nested_graph,
    create_network_graph,
    create_noise,
    parametrize_node_variants,
    select_sampler,
)
from tools.host import NODES, call_node, execute_node

OUTPUT, _, RADIAL, TANGENTIAL, _, LABELS = range(6)


def run_inspect(graph, steps=""):
    return execute_node("TAGInspect", **graph.create_sampler_inputs(), steps=steps)


def compute_euler_latents(graph):
    """Return the latent before each step and after the last, from truncated runs."""
    sigmas = graph.compute_sigmas()
    first = create_noise(*graph.latent["samples"].shape, seed=1) * (1 + sigmas[0] ** 2).sqrt()
    return [first, *(graph.replace(sigmas=sigmas[:count]).run() for count in range(2, len(sigmas) + 1))]


def normalize_items(tensor):
    return tensor / paper.compute_inner_product(tensor, tensor).sqrt()


@parametrize_node_variants
def test_parts_and_sizes_match_the_real_update(node_variant):
    graph = Graph().add_tag(node_variant)
    result = run_inspect(graph, "6 2")
    latents = compute_euler_latents(graph)
    assert result.ui["tag_kept_steps"] == [2, 6]
    assert len(result.ui["tag_sizes"]) == graph.steps
    for row, before, after in zip(result.ui["tag_sizes"], latents, latents[1:], strict=False):
        radial = paper.project_vector(after - before, before)
        tangential = after - before - radial
        assert row["radial"] == pytest.approx(radial.square().mean().sqrt().item(), rel=1e-3)
        assert row["tangential"] == pytest.approx(tangential.square().mean().sqrt().item(), rel=1e-3)
        if row["step"] not in (2, 6):
            continue
        # The radial output has the latent's sign, so that it doesn't decode as a negative.
        for output_index, expected in ((RADIAL, before), (TANGENTIAL, tangential)):
            part = result[output_index][(2, 6).index(row["step"])]["samples"]
            torch.testing.assert_close(normalize_items(part), normalize_items(expected), atol=1e-4, rtol=0)
            assert 0.3 < part.std() < 3


@pytest.mark.parametrize("sampler_name", ["euler", "heun", "uni_pc", "dpmpp_2m_sde", "euler_cfg_pp", "dpm_adaptive"])
def test_sample_is_unchanged(sampler_name):
    graph = Graph(sampler=select_sampler(sampler_name)).add_tag("TAGModelPatch")
    result = run_inspect(graph)
    assert torch.equal(result[OUTPUT]["samples"], graph.run())
    assert result.ui["tag_kept_steps"] == [1, 3, 5, 7]


def test_each_kept_part_is_allocated_once():
    graph = Graph(latent={"samples": torch.zeros(1, 4, 256, 256)}, steps=40, cfg=1.0)

    def measure_peak_latent_count(kept_count):
        steps = " ".join(map(str, range(1, kept_count + 1)))
        return measure_peak_bytes(partial(run_inspect, graph, steps), "cpu") / graph.latent["samples"].nbytes

    assert 20 <= measure_peak_latent_count(40) - measure_peak_latent_count(20) <= 2 * 20 + 2


def test_parts_are_in_the_vae_scale():
    graph = create_network_graph("wan_14b", 1, 16, 2, 4, 4).replace(steps=1)
    result = run_inspect(graph)
    process_latent_in = graph.model.model.process_latent_in
    expected_norm = process_latent_in(result[OUTPUT]["samples"]).norm()
    torch.testing.assert_close(process_latent_in(result[TANGENTIAL][0]["samples"]).norm(), expected_norm)


def test_parts_of_a_nested_latent_are_nested():
    streams = run_inspect(create_nested_graph(2), "4")[TANGENTIAL][0]["samples"].unbind()
    assert [stream.shape for stream in streams] == [(2, 4, 3, 6, 6), (2, 2, 20)]


@pytest.mark.skipif("MiniMaxH3ImageToVideo" not in NODES, reason="this ComfyUI has no MiniMax H3")
def test_parts_are_decodable_when_the_sampler_nests_a_plain_latent():
    latent = call_node("EmptyLatentImage", width=64, height=64, batch_size=1)
    graph = create_network_graph("minimax_h3", 1).replace(latent=latent, steps=1, cfg=1.0)
    result = run_inspect(graph)
    vae = networks.create_h3_vae(audio=False)
    expected_shape = call_node("VAEDecode", samples=result[OUTPUT], vae=vae).shape
    for (part,) in (result[RADIAL], result[TANGENTIAL]):
        for stream, expected in zip(part["samples"].unbind(), result[OUTPUT]["samples"].unbind(), strict=True):
            assert stream.shape == expected.shape
            torch.testing.assert_close(stream.norm(), expected.norm(), atol=0, rtol=1e-3)
        assert call_node("VAEDecode", samples=part, vae=vae).shape == expected_shape


def test_adaptive_sampler_is_labelled_by_model_call():
    graph = Graph(sampler=select_sampler("dpm_adaptive"))
    call_sigmas = []

    def record_sigma(_module, _args, kwargs):
        call_sigmas.append(kwargs["transformer_options"]["sigmas"][0].item())

    graph.model.model.diffusion_model.register_forward_pre_hook(record_sigma, with_kwargs=True)
    result = run_inspect(graph, "3")
    assert [row["sigma"] for row in result.ui["tag_sizes"]] == call_sigmas
    assert result[LABELS] == [f"model call 3, sigma {call_sigmas[2]:.3g}"]


def test_two_call_sampler_is_labelled_by_step():
    graph = Graph(sampler=select_sampler("heun"))
    sigmas = graph.compute_sigmas()
    assert run_inspect(graph, "2 8")[LABELS] == [f"step {step}, sigma {sigmas[step - 1]:.3g}" for step in (2, 8)]


def test_sizes_cover_only_the_masked_area():
    mask = (torch.arange(64) < 16).float().expand(1, 1, 64, 64)
    graph = Graph(latent={"samples": torch.zeros(1, 4, 64, 64)})
    masked_graph = graph.replace(latent=graph.latent | {"noise_mask": mask})
    expected_row = run_inspect(graph).ui["tag_sizes"][0]
    assert run_inspect(masked_graph).ui["tag_sizes"][0] == pytest.approx(expected_row, rel=0.1)


@pytest.mark.parametrize("output_index", [RADIAL, TANGENTIAL])
def test_part_is_zero_outside_the_mask(output_index):
    mask = (torch.arange(8) < 5).float().expand(1, 1, 8, 8)
    (part,) = run_inspect(Graph(latent={"samples": create_noise(2, 4, 8, 8), "noise_mask": mask}), "1")[output_index]
    assert torch.equal(part["samples"] != 0, mask.bool().expand(2, 4, 8, 8))


@pytest.mark.parametrize("steps", ["9", "0", "1.5", "first"])
def test_invalid_steps_are_rejected_before_sampling(steps):
    graph = Graph()
    with pytest.raises(ValueError, match="TAGInspect: steps must hold whole numbers from 1 to 8"):
        run_inspect(graph, steps)
    assert gaussian.get_evaluation_count(graph.model) == 0


@pytest.mark.parametrize("changes", [{"denoise": 0.0}, {"sampler": comfy.samplers.KSAMPLER(lambda _, x, *a, **k: x)}])
def test_run_with_no_model_call_returns_its_sample(changes, get_reports):
    graph = Graph(**changes)
    result = run_inspect(graph)
    assert torch.equal(result[OUTPUT]["samples"], graph.run())
    assert isinstance(result[RADIAL][0], ExecutionBlocker)
    assert "saw no model call" in get_reports()[0]
