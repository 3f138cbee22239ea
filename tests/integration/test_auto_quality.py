"""What auto does to the samples of exact models, whose true distribution is known."""

from dataclasses import replace

import pytest

from benchmarks.quality import layout
from benchmarks.quality.gaussian import GaussianModel, measure_amplitudes, sample_latents
from benchmarks.quality.sampling import SamplingConfig

SEED = 1
SD = GaussianModel("EPS")
MODELS = {
    "noise": (SD, "simple"),
    "v": (GaussianModel("V_PREDICTION"), "karras"),
    "EDM": (GaussianModel("EDM"), "karras"),
    "flow 1": (GaussianModel("FLOW", shift=1.0), "simple"),
    "flow 8": (GaussianModel("FLOW", shift=8.0), "simple"),
}


def measure_off_and_auto(model, config, sample_count=1):
    return [measure_amplitudes(model, each, SEED, sample_count) for each in (config, config.with_tag())]


@pytest.mark.parametrize("model_name", MODELS)
@pytest.mark.parametrize(
    ("sampler", "min_gain", "max_gain"),
    [
        ("euler", 1.015, 1.1),
        ("euler_cfg_pp", 1.015, 1.1),
        ("euler_ancestral", 1.015, 1.1),
        ("dpmpp_2s_ancestral", 1.015, 1.1),
        ("dpmpp_2m", 1.005, 1.025),
        ("uni_pc", 1.005, 1.025),
        ("heun", 1.005, 1.025),
    ],
)
def test_fine_detail_rises_and_large_shapes_stay_true(model_name, sampler, min_gain, max_gain):
    model, scheduler = MODELS[model_name]
    is_ancestral = "ancestral" in sampler
    # Large shapes have few frequencies, so fresh noise makes their estimate noisy where the shapes term acts.
    ancestral_sample_count = 24 if model is SD else 6
    config = SamplingConfig(sampler, 20, scheduler)
    off, auto = measure_off_and_auto(model, config, ancestral_sample_count if is_ancestral else 1)
    assert min_gain < auto.fine_detail.value / off.fine_detail.value < max_gain
    assert auto.large_shapes.value < 1.1 + (2 * auto.large_shapes.error if is_ancestral else 0)


def test_large_shapes_that_sds_schedule_lacks_come_back():
    off, auto = measure_off_and_auto(SD, SamplingConfig())
    assert abs(auto.large_shapes.value - 1) < abs(off.large_shapes.value - 1) / 2


def test_start_at_sigma_80_lacks_no_contrast():
    _, auto = measure_off_and_auto(SD, SamplingConfig("dpmpp_2m", 20, "karras", start_sigma=80.0))
    assert auto.contrast.value < 1.05


@pytest.mark.parametrize("steps", [2, 4, 8])
@pytest.mark.parametrize("sampler", ["euler", "lcm"])
@pytest.mark.parametrize(
    "model", [SD, GaussianModel("EDM"), GaussianModel("FLOW", shift=3.0)], ids=["noise", "EDM", "flow"]
)
def test_distilled_model_gains_little_contrast(model, sampler, steps):
    off, auto = measure_off_and_auto(replace(model, distilled=True), SamplingConfig(sampler, steps), 4)
    assert 1 < auto.contrast.value / off.contrast.value < 1.05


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
