"""Gaussian latents with an image's power spectrum. The exact denoiser is a filter, so production sizes are cheap."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from tools.models import create_model
from tools.scoring import Estimate

from .sampling import SamplingConfig, compute_sigmas, generate_noise, run_sampler
from .spectrum import apply_filter, compute_fft, compute_frequencies, compute_inverse_fft, compute_variance

LARGE_SHAPES_MAX_FREQUENCY = 2  # Cycles per latent width.
FINE_DETAIL_MIN_FREQUENCY = 0.25  # Cycles per latent pixel, which is half the Nyquist frequency.
SOURCE_SEED_OFFSET = 2_000_000


@dataclass(frozen=True)
class GaussianModel:
    model_type: str = "EPS"  # EPS, V_PREDICTION, EDM or FLOW.
    shape: tuple[int, ...] = (4, 64, 64)
    shift: float = 1.0  # Applies to FLOW only.
    slope: float = 2.0
    distilled: bool = False  # Exact for the run's sigmas, with the sampler `euler` or `lcm`.

    @property
    def variance(self) -> Tensor:
        return compute_variance(self.shape[1:], self.slope)

    def compute_signal_scale(self, sigma: float) -> float:
        return 1 - sigma if self.model_type == "FLOW" else 1

    def compute_noisy_std(self, sigma: float) -> Tensor:
        """Return the true standard deviation of each frequency of the latent at `sigma`."""
        return (self.compute_signal_scale(sigma) ** 2 * self.variance + sigma**2).sqrt()


MODELS = {
    "SD1.5": GaussianModel("EPS", (4, 64, 64)),
    "SDXL": GaussianModel("EPS", (4, 128, 128)),
    "SD2.1 (v-prediction)": GaussianModel("V_PREDICTION", (4, 96, 96)),
    "Playground 2.5 (EDM)": GaussianModel("EDM", (4, 128, 128)),
    "Flow, shift 1": GaussianModel("FLOW", (16, 128, 128), shift=1.0),
    "SD3 (flow, shift 3)": GaussianModel("FLOW", (16, 128, 128), shift=3.0),
    "Wan video (flow, shift 8)": GaussianModel("FLOW", (16, 21, 60, 104), shift=8.0),
}


@dataclass(frozen=True)
class Amplitudes:
    """Root-mean-square amplitudes as multiples of the true distribution's, so that 1 is exact."""

    fine_detail: Estimate
    large_shapes: Estimate
    contrast: Estimate


class _ExactNetwork(nn.Module):
    def __init__(self, model: GaussianModel) -> None:
        super().__init__()
        self.model = model

    def compute_gain(self, sigma: float) -> Tensor:
        """Return the ratio of the denoised latent to the noisy one, at each frequency."""
        return self.model.compute_signal_scale(sigma) * self.model.variance / self.model.compute_noisy_std(sigma) ** 2

    def forward(self, scaled_input: Tensor, timestep: Tensor, transformer_options: Any, **_: Any) -> Tensor:
        sigma = transformer_options["sigmas"][0].item()
        gain = self.compute_gain(sigma)
        input_scale = (1 + sigma**2) ** 0.5
        # Each case inverts ComfyUI's `calculate_input` and `calculate_denoised` for that model type.
        match self.model.model_type:
            case "FLOW":
                output_gain = (1 - gain) / sigma
            case "EPS":
                output_gain = input_scale * (1 - gain) / sigma
            case "V_PREDICTION":
                output_gain = (1 - gain * input_scale**2) / sigma
            case "EDM":
                output_gain = (gain * input_scale**2 - 1) / sigma
            case other:
                raise ValueError(f"model_type is {other}; expected EPS, V_PREDICTION, EDM or FLOW.")
        return apply_filter(scaled_input, output_gain)


class _DistilledNetwork(_ExactNetwork):
    """Each step of `sampler` between `sigmas` ends exactly on the true distribution."""

    def __init__(self, model: GaussianModel, sampler: str, sigmas: list[float], initial_std: float | Tensor) -> None:
        super().__init__(model)
        if sampler not in ("euler", "lcm"):
            raise ValueError(f"sampler is {sampler}; a distilled model needs euler or lcm.")
        self.sampler = sampler
        self.sigmas = sigmas
        self.initial_std = initial_std

    def compute_gain(self, sigma: float) -> Tensor:
        step_index = self.sigmas.index(sigma)
        input_std = self.initial_std if step_index == 0 else self.model.compute_noisy_std(sigma)
        # lcm denoises fully on every step, and then adds fresh noise.
        target_sigma = 0 if self.sampler == "lcm" else self.sigmas[step_index + 1]
        step_gain = self.model.compute_noisy_std(target_sigma) / input_std
        return (sigma * step_gain - target_sigma) / (sigma - target_sigma)


def _wrap_network(network: _ExactNetwork) -> Any:
    model = network.model
    return create_model(network, model.model_type, model.shape[0], shift=model.shift)


def create_patcher(model: GaussianModel, config: SamplingConfig | None = None) -> Any:
    """Return `model` as a ComfyUI MODEL. A distilled one needs the `config` that it will be sampled with."""
    patcher = _wrap_network(_ExactNetwork(model))
    if not model.distilled:
        return patcher
    if config is None:
        raise ValueError("config is None; a distilled model needs the run's sampler and sigmas.")
    sigmas = compute_sigmas(patcher, config).tolist()
    initial_std: float | Tensor = sigmas[0]
    if config.denoise < 1:
        initial_std = model.compute_noisy_std(sigmas[0])
    elif model.model_type != "FLOW" and sigmas[0] >= patcher.get_model_object("model_sampling").sigma_max * (1 - 1e-5):
        initial_std = (1 + sigmas[0] ** 2) ** 0.5  # ComfyUI's `max_denoise`.
    return _wrap_network(_DistilledNetwork(model, config.sampler, sigmas, initial_std))


def generate_flat_noise(shape: tuple[int, ...], seed: int) -> Tensor:
    """Return noise with random phases and unit amplitudes, so that one deterministic run has no sampling error."""
    return compute_inverse_fft(compute_fft(generate_noise(shape, seed)).sgn())


def generate_true_latents(model: GaussianModel, seed: int, sample_count: int) -> Tensor:
    noise = generate_flat_noise((sample_count, *model.shape), seed + SOURCE_SEED_OFFSET)
    return apply_filter(noise, model.variance.sqrt())


def sample_latents(model: GaussianModel, config: SamplingConfig, seed: int, sample_count: int = 1) -> Tensor:
    """With `config.denoise` below 1, this is a second pass over latents from the true distribution."""
    noise = generate_flat_noise((sample_count, *model.shape), seed)
    source = generate_true_latents(model, seed, sample_count) if config.denoise < 1 else None
    return run_sampler(create_patcher(model, config), config, noise, seed, latent=source)


def compute_amplitudes(model: GaussianModel, latents: Tensor) -> Amplitudes:
    """Each channel of each latent is one sample of the jackknife."""
    power = compute_fft(latents).abs().square().flatten(0, 1)
    relative_power = power / model.variance
    frequencies = compute_frequencies(model.shape[1:])
    is_fine_detail = frequencies >= FINE_DETAIL_MIN_FREQUENCY * model.shape[-1]
    is_large_shape = frequencies <= LARGE_SHAPES_MAX_FREQUENCY

    def estimate_amplitude(band_power: Tensor) -> Estimate:
        mean_power = Estimate.from_mean(band_power.flatten(1).mean(1))
        return Estimate(mean_power.value**0.5, mean_power.replicates**0.5)

    return Amplitudes(
        fine_detail=estimate_amplitude(relative_power[:, is_fine_detail]),
        large_shapes=estimate_amplitude(relative_power[:, is_large_shape]),
        contrast=estimate_amplitude(power),
    )


def measure_amplitudes(model: GaussianModel, config: SamplingConfig, seed: int, sample_count: int = 1) -> Amplitudes:
    """Runs with equal `seed` and `sample_count` share all their noise, so their ratio is paired."""
    return compute_amplitudes(model, sample_latents(model, config, seed, sample_count))
