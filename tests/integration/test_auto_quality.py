"""What auto does to the samples of exact models, whose true distribution is known."""

import random
from dataclasses import replace

import pytest
import torch
from comfy.samplers import SAMPLER_NAMES, SCHEDULER_NAMES, ksampler

from benchmarks.quality import layout
from benchmarks.quality.gaussian import GaussianModel, create_patcher, measure_amplitudes, sample_latents
from benchmarks.quality.sampling import SamplingConfig
from support.graphs import Graph

SEED = 1
SD = GaussianModel("EPS")
MODELS = {
    "noise": (SD, "simple"),
    "v": (GaussianModel("V_PREDICTION"), "karras"),
    "EDM": (GaussianModel("EDM"), "karras"),
    "flow 1": (GaussianModel("FLOW", shift=1.0), "simple"),
    "flow 8": (GaussianModel("FLOW", shift=8.0), "simple"),
}
PROPERTY_MODELS = [model for model, _ in MODELS.values()] + [GaussianModel("FLOW", shift=3.0)]


def measure_off_and_auto(model, config, sample_count=1):
    return [measure_amplitudes(model, each, SEED, sample_count) for each in (config, config.with_tag())]


@pytest.mark.parametrize("model_name", MODELS)
@pytest.mark.parametrize("sampler", ["euler", "euler_cfg_pp", "euler_ancestral", "dpmpp_2m", "uni_pc", "heun"])
def test_fine_detail_and_large_shapes_approach_the_truth(model_name, sampler):
    model, scheduler = MODELS[model_name]
    is_ancestral = "ancestral" in sampler
    # Large shapes have few frequencies, so fresh noise makes their estimate noisy.
    ancestral_sample_count = 24 if model is SD else 6
    config = SamplingConfig(sampler, 20, scheduler)
    off, auto = measure_off_and_auto(model, config, ancestral_sample_count if is_ancestral else 1)
    if sampler.startswith("euler"):
        assert abs(auto.fine_detail.value - 1) < 0.65 * abs(off.fine_detail.value - 1)
    else:
        assert abs(auto.fine_detail.value - 1) < abs(off.fine_detail.value - 1) + 0.02
    error = 2 * auto.large_shapes.error if is_ancestral else 0
    assert min(off.large_shapes.value, 1) - 0.005 < auto.large_shapes.value < 1.1 + error


def draw_case(seed):
    """Each core sampler and each scheduler occurs, with a random model, cfg and step count from 1 to 100."""
    generator = random.Random(seed)
    sampler = SAMPLER_NAMES[seed % len(SAMPLER_NAMES)]
    scheduler = SCHEDULER_NAMES[(seed // len(SAMPLER_NAMES) + seed % len(SAMPLER_NAMES)) % len(SCHEDULER_NAMES)]
    config = SamplingConfig(sampler, round(100 ** generator.random()), scheduler, generator.choice([1.0, 4.0]))
    return replace(generator.choice(PROPERTY_MODELS), shape=(4, 32, 32)), config


# In these, off is accurate only because an overshoot cancels a loss.
OVERSHOOTING_CASES = [
    (GaussianModel("FLOW", shift=1.0), SamplingConfig("heun", 3, "karras")),
    (GaussianModel("FLOW", shift=1.0), SamplingConfig("dpm_2_ancestral", 5)),
    (GaussianModel("FLOW", shift=8.0), SamplingConfig("dpmpp_2m_sde", 5, "ddim_uniform", 4.0)),
    (SD, SamplingConfig("dpmpp_2m", 5, "karras")),
    (GaussianModel("FLOW", shift=3.0), SamplingConfig("ddpm", 17, cfg=4.0)),
    (GaussianModel("FLOW", shift=1.0), SamplingConfig("ddpm", 9, "sgm_uniform", 4.0)),
]


@pytest.mark.parametrize(("model", "config"), [*map(draw_case, range(2 * len(SAMPLER_NAMES))), *OVERSHOOTING_CASES])
def test_accurate_run_stays_accurate_and_none_loses_detail(model, config):
    try:
        off = measure_amplitudes(model, config, SEED).fine_detail.value
    except Exception as error:
        pytest.skip(f"ComfyUI itself fails on this case: {error!r}")
    auto = measure_amplitudes(model, config.with_tag(), SEED).fine_detail.value
    if abs(off - 1) <= 0.02:
        assert abs(auto - 1) <= 0.04
    # The shapes term subtracts the projection on the latent, and with it up to 0.4% of the noise.
    # Any change makes dpm_adaptive choose other steps, and so alters its overshoot.
    assert not auto < 0.995 * (min(off, 1) if config.sampler == "dpm_adaptive" else off)


@pytest.mark.parametrize("sampler", SAMPLER_NAMES)
def test_eta_is_a_detail_dial(sampler):
    model = GaussianModel("EPS", (4, 32, 32))
    config = SamplingConfig(sampler, 12, "beta", cfg=3.0)
    softer, off, default, higher = (
        measure_amplitudes(model, config.with_tag(eta=eta), SEED).fine_detail.value for eta in (0.9, 1, 1.1, 1.2)
    )
    assert softer < 0.99 * off
    assert higher > 1.01 * default


def test_sampler_with_churn_gains_little_contrast():
    graph = Graph(create_patcher(SD), ksampler("euler", {"s_churn": 40.0}), {"samples": torch.zeros(1, *SD.shape)})
    graph = graph.replace(steps=20, cfg=1.0)
    assert graph.add_tag("TAGModelPatch auto", eta=1.1).run().std() < 1.02 * graph.baseline.std()


def test_large_shapes_that_sds_schedule_lacks_come_back():
    off, auto = measure_off_and_auto(SD, SamplingConfig())
    assert abs(auto.large_shapes.value - 1) < abs(off.large_shapes.value - 1) / 2


def test_start_at_sigma_80_lacks_no_contrast():
    _, auto = measure_off_and_auto(SD, SamplingConfig("dpmpp_2m", 20, "karras", start_sigma=80.0))
    assert auto.contrast.value < 1.05


@pytest.mark.parametrize("scheduler", SCHEDULER_NAMES)
@pytest.mark.parametrize("sampler", ["euler", "lcm"])
def test_distilled_model_gains_under_10_percent_of_contrast(sampler, scheduler):
    generator = random.Random(sampler + scheduler)
    for steps in (generator.randint(2, 3), generator.randint(4, 7), 8):
        model = replace(generator.choice(PROPERTY_MODELS), shape=(4, 32, 32), distilled=True)
        off, auto = measure_off_and_auto(model, SamplingConfig(sampler, steps, scheduler))
        assert 0.995 < auto.contrast.value / off.contrast.value < 1.1, (model, steps)


@pytest.mark.parametrize("model", [SD, GaussianModel("FLOW", shift=3.0)], ids=["noise", "flow"])
@pytest.mark.parametrize("split_index", [2, 5, 10, 15])
def test_split_run_is_within_1_percent_of_the_whole(model, split_index):
    graph = Graph(create_patcher(model), latent={"samples": torch.zeros(1, *model.shape)}, steps=20, cfg=4.0)
    graph = graph.add_tag("TAGModelPatch auto", eta=1.1, window=None)
    sigmas = graph.compute_sigmas()
    intermediate = {"samples": graph.replace(sigmas=sigmas[: split_index + 1]).run()}
    split = graph.replace(sigmas=sigmas[split_index:], latent=intermediate, add_noise=False).run()
    assert (split - graph.run()).norm() / split.norm() < 0.01


@pytest.mark.parametrize("model", [SD, GaussianModel("FLOW", shift=3.0)], ids=["noise", "flow"])
@pytest.mark.parametrize("denoise", [0.35, 0.9])
def test_second_pass_gains_detail_and_keeps_its_mean_colors(model, denoise):
    config = SamplingConfig(steps=12, denoise=denoise)
    off, auto = measure_off_and_auto(model, config)
    assert auto.fine_detail.value > 1.015 * off.fine_detail.value
    off_means, auto_means = (sample_latents(model, each, SEED).mean((2, 3)) for each in (config, config.with_tag()))
    assert (auto_means - off_means).abs().max() < 0.02  # The latent's standard deviation is 1.


@pytest.mark.parametrize("case", layout.CASES.values(), ids=layout.CASES)
def test_weakly_obeyed_prompt_is_obeyed_as_often(case):
    configs = replace(case.config, cfg=1.0), case.config, case.config.with_tag()
    unguided, off, auto = (layout.measure_adherence(case.model, config, SEED, 48).value for config in configs)
    assert off > unguided + 0.1
    assert auto == pytest.approx(off, abs=0.03)
