"""Each entry of the sampler table, against what that sampler does on an exact model."""

import comfy.samplers
import pytest
import torch

from comfyui_tag.nodes.hooks.solvers import identify_solver
from support import gaussian, paper
from support.graphs import Graph, create_noise, select_sampler
from support.samplers import wrap_like_detail_daemon
from tools.host import call_node

SHAPE = (1, 4, 4, 4)
KNOWN_NAMES = [name for name in comfy.samplers.SAMPLER_NAMES if name != "lcm"]
parametrize_known_samplers = pytest.mark.parametrize("name", KNOWN_NAMES)


def identify_sampler(sampler):
    return identify_solver(sampler.sampler_function, sampler.extra_options)


def run_sampler(sampler, sigmas, seed=0, post_cfg_function=None):
    model = gaussian.create_model().clone()
    if post_cfg_function:
        model.set_model_sampler_post_cfg_function(post_cfg_function)
    guider = call_node("CFGGuider", model=model, positive=gaussian.negative, negative=gaussian.negative, cfg=1.0)
    return guider.sample(create_noise(*SHAPE), torch.zeros(SHAPE), sampler, sigmas.clone(), seed=seed).cpu()


@parametrize_known_samplers
def test_adds_noise_if_the_seed_changes_the_result(name):
    sampler = select_sampler(name)
    results = [run_sampler(sampler, torch.tensor([2.0, 1.0, 0.5, 0.25]), seed) for seed in (1, 2)]
    assert identify_sampler(sampler).adds_noise == (not torch.equal(*results))


@parametrize_known_samplers
def test_is_first_order_if_it_takes_only_the_current_prediction(name):
    """A sampler that calls the model more than once in a step gets NaN, and so is not first-order."""
    sampler = select_sampler(name)
    sigmas = torch.tensor([2.0, 1.4, 1.0, 0.7, 0.5])

    def run_with_predictions(values):
        """Return the result for constant predictions, one for each model call."""
        remaining = list(values)

        def replace_prediction(args):
            value = remaining.pop(0) if remaining else torch.nan
            return args["uncond_denoised"].fill_(value).clone()

        return run_sampler(sampler, sigmas, post_cfg_function=replace_prediction).mean().item()

    if name == "dpm_adaptive":  # It would not finish on NaN, and its `order` option is 2 or 3.
        assert not identify_sampler(sampler).is_first_order
        return
    # A first-order step keeps the fraction r of the latent and adds 1 - r of the prediction. The steps are about equal
    # in length, so each prediction's weight in the result is r times the next one's.
    weights = torch.tensor([run_with_predictions(row.tolist()) for row in torch.eye(4)]) - run_with_predictions([0] * 4)
    retention = 1 - weights[-1]
    is_first_order = torch.allclose(weights[:-1] / weights[1:], retention, rtol=0.08)
    assert identify_sampler(sampler).is_first_order == is_first_order


@parametrize_known_samplers
def test_has_euler_last_step_if_the_result_is_the_last_prediction(name):
    predictions = []
    sampler = select_sampler(name)
    result = run_sampler(
        sampler,
        torch.tensor([4.0, 2.0, 1.0, 0.5, 0.0]),
        post_cfg_function=lambda args: predictions.append(args["denoised"].cpu()) or args["denoised"],
    )
    is_last_prediction = paper.compute_distance(result, predictions[-1]) < 0.01 * result.norm()
    assert identify_sampler(sampler).has_euler_last_step == is_last_prediction


@parametrize_known_samplers
def test_is_cfg_pp_if_it_adds_a_post_cfg_function(name):
    counts = []

    def count_functions(args):
        counts.append(len(args["model_options"]["sampler_post_cfg_function"]))
        return args["denoised"]

    sampler = select_sampler(name)
    run_sampler(sampler, torch.tensor([2.0, 1.5, 1.0]), post_cfg_function=count_functions)
    assert identify_sampler(sampler).is_cfg_pp == (counts[0] > 1)


def test_options_and_wrappers():
    euler = identify_sampler(select_sampler("euler"))
    assert identify_sampler(call_node("SamplerEulerAncestral", eta=0.0)) == euler
    assert identify_sampler(Graph().add_tag("TAGSampler").sampler) == euler
    assert identify_sampler(select_sampler("lcm")) is None
    assert identify_sampler(comfy.samplers.ksampler("euler", {"s_churn": 40.0})) is None
    assert identify_sampler(wrap_like_detail_daemon(select_sampler("euler"))) is None
