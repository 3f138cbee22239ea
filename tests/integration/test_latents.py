import re
from pathlib import Path

import comfy.model_base
import pytest
import torch
from comfy.nested_tensor import NestedTensor

from support import analytic, gaussian, paper
from support.graphs import (
    AUTO_VARIANTS,
    STEP_VARIANTS,
    Graph,
    assert_matches_reference,
    create_nested_graph,
    create_noise,
    parametrize_node_variants,
    select_sampler,
)


@parametrize_node_variants
@pytest.mark.parametrize("shape", [(2, 4, 50), (1, 4, 7, 9), (2, 4, 1, 6, 6), (2, 4, 5, 6, 6)])
def test_any_number_of_axes(node_variant, shape):
    assert_matches_reference(Graph(latent={"samples": torch.zeros(shape)}), node_variant)


@parametrize_node_variants
@pytest.mark.parametrize("model_type", [member.name for member in comfy.model_base.ModelType])
def test_every_model_sampling_type(node_variant, model_type):
    # Image-to-image types start from the latent alone, with no noise.
    graph = Graph(gaussian.create_model(model_type), latent={"samples": create_noise(2, 4, 8, 8)}, has_init_image=True)
    if node_variant in AUTO_VARIANTS and model_type in ("IMG_TO_IMG_FLOW", "IMG_TO_IMG_VELOCITY"):
        assert torch.equal(graph.add_tag(node_variant).run(), graph.baseline)  # These don't denoise.
    else:
        assert_matches_reference(graph, node_variant)


@parametrize_node_variants
def test_frames_in_the_batch_under_the_triangle_cfg_node(node_variant):
    graph = Graph(gaussian.create_model("V_PREDICTION_EDM"), latent={"samples": torch.zeros(7, 4, 8, 8)})
    graph = graph.replace(sigmas=torch.tensor([700, 100, 10, 1, 0.1, 0])).apply_patch("VideoTriangleCFGGuidance")
    expected, stock = graph.add_reference(node_variant).run(), graph.baseline
    if node_variant not in STEP_VARIANTS:  # The triangle's ends are at cfg 1.
        expected[[0, -1]] = stock[[0, -1]]
    paper.assert_matches(graph.add_tag(node_variant).run(), expected, stock)


@parametrize_node_variants
@pytest.mark.parametrize("batch_size", [1, 2])
def test_nested_audio_and_video_are_projected_separately(node_variant, batch_size):
    graph = create_nested_graph(batch_size)
    result = graph.add_tag(node_variant).run()
    paper.assert_matches(result, analytic.run_reference(graph, node_variant), graph.baseline)
    if node_variant in AUTO_VARIANTS:  # On a flow model it projects nothing, and it leaves the sound alone.
        assert torch.equal(result[:, 432:], graph.baseline[:, 432:])
        return
    joint_projection = graph.add_reference(node_variant).run()
    with pytest.raises(AssertionError):
        paper.assert_matches(result, joint_projection, graph.baseline)


@pytest.mark.parametrize("node_variant", ["TAGCFGModelPatch", "TAGModelPatch balanced"])
def test_long_video_with_short_audio(node_variant, get_reports):
    """The video's reductions are chunked, and the audio's are not."""
    streams = NestedTensor([torch.zeros(1, 4, 5, 128, 128), torch.zeros(1, 2, 20)])
    assert (
        create_nested_graph(1)
        .replace(latent={"samples": streams}, steps=1)
        .add_tag(node_variant)
        .run()
        .isfinite()
        .all()
    )
    assert "acted on 1 of 1 steps" in get_reports()[0]


@parametrize_node_variants
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 0.03), (torch.bfloat16, 0.2)])
def test_half_precision_at_a_size_where_its_sums_overflow(node_variant, dtype, tolerance):
    graph = Graph(latent={"samples": torch.zeros(1, 4, 128, 128, dtype=dtype)}, steps=4)
    assert_matches_reference(graph.replace(sigmas=graph.compute_sigmas().to(dtype)), node_variant, tolerance)


@parametrize_node_variants
@pytest.mark.parametrize("solver", ["euler", "euler_cfg_pp"])
def test_all_zero_latent_with_no_noise(node_variant, solver):
    graph = Graph(sampler=select_sampler(solver), add_noise=False)
    result = graph.add_tag(node_variant).run()
    assert result.isfinite().all()
    assert 0 < paper.compute_distance(result, graph.baseline) < result.norm()


SAMPLING_CLASSES = {
    "SenseNova": ("comfy.ldm.sensenova.sampling", "SenseNovaModelSampling"),
    "MiniMax H3 image": ("comfy.ldm.minimax.sampling", "MiniMaxH3ImageModelSampling"),
}


@parametrize_node_variants
@pytest.mark.parametrize("name", SAMPLING_CLASSES)
def test_model_with_its_own_sampling_class(node_variant, name):
    module_name, class_name = SAMPLING_CLASSES[name]
    model = gaussian.create_model("FLOW").clone()
    sampling_class = getattr(pytest.importorskip(module_name), class_name)
    model.model.model_config.unet_config["pdd_sigmas"] = [1.0, 0.9, 0.7, 0.4, 0.0]  # Only MiniMax's reads this.
    model.add_object_patch("model_sampling", sampling_class(model.model.model_config))
    assert_matches_reference(Graph(model, latent={"samples": torch.zeros(1, 4, 32, 32)}), node_variant)


def test_every_sampling_class_outside_cores_own_module_is_listed_here():
    source_directory = Path(comfy.model_base.__file__).parent
    pattern = re.compile(r"^class (\w+)\(\s*comfy\.model_sampling\.", re.MULTILINE)
    names = {name for path in source_directory.rglob("*.py") for name in pattern.findall(path.read_text("utf-8"))}
    assert names <= {class_name for _, class_name in SAMPLING_CLASSES.values()}
