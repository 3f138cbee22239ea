"""The order of each core sampler, and whether it adds noise. tests/integration/test_solvers.py measures both."""

from collections.abc import Mapping
from typing import Any

from ..core.auto import Solver

CORE_MODULES = ("comfy.k_diffusion.sampling", "comfy.extra_samplers.uni_pc", "comfy.samplers")
# Function names without "sample_", "_gpu" and "_cfg_pp". `ddim` is `euler`, and `lcm` solves no equation.
NAMES_BY_SOLVER = {
    Solver(is_first_order=True, adds_noise=False): "euler",
    Solver(is_first_order=True, adds_noise=True): "euler_ancestral ddpm",
    Solver(is_first_order=False, adds_noise=False): (
        "heun heunpp2 exp_heun_2_x0 dpm_2 lms dpmpp_2m ipndm ipndm_v deis res_multistep gradient_estimation "
        "unipc unipc_bh2"
    ),
    Solver(is_first_order=False, adds_noise=False, has_euler_last_step=False): (
        "ab3 cfgpp_ud10_ab dpm_fast_function dpm_adaptive_function"
    ),
    Solver(is_first_order=False, adds_noise=True): (
        "exp_heun_2_x0_sde dpm_2_ancestral dpmpp_2s_ancestral dpmpp_sde dpmpp_2m_sde dpmpp_2m_sde_heun dpmpp_3m_sde "
        "res_multistep_ancestral er_sde seeds_2 seeds_3 sa_solver sa_solver_pece"
    ),
}
SOLVER_BY_NAME = {name: solver for solver, names in NAMES_BY_SOLVER.items() for name in names.split()}


def identify_solver(function: Any, options: Mapping[str, Any], is_flow: bool = False) -> Solver | None:
    """Return the solver that a SAMPLER's `function` is with these `options`, or None if it is not a known one."""
    if getattr(function, "__module__", None) not in CORE_MODULES or options.get("s_churn"):
        return None
    name = getattr(function, "__name__", "").removeprefix("sample_").removesuffix("_gpu")
    solver = SOLVER_BY_NAME.get(name.removesuffix("_cfg_pp"))
    if solver is None or (is_flow and name == "ddpm"):  # It takes every model for a diffusion model.
        return None
    adds_noise = options["eta"] > 0 if "eta" in options else solver.adds_noise and options.get("s_noise") != 0
    return solver._replace(adds_noise=adds_noise, is_cfg_pp="cfg_pp" in name or "cfgpp" in name)
