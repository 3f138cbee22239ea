"""Attaches a rule to a copy of a MODEL or a SAMPLER, and reports on each run that it takes part in."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from .hooks.model_options import WRAPPER_KEY
from .hooks.rules.base import Rule, RunContext
from .hooks.run import RUN_KEY, Observer, Run
from .hooks.schedule import Schedule
from .hooks.skip_reason import SkipReason
from .hooks.solvers import identify_solver
from .hooks.trace import RuleTrace
from .reports.delivery import submit_run

RULES_KEY = "tag_rules"

Participant = Rule | Observer


def patch_model(model: ModelPatcher, rule: Rule) -> ModelPatcher:
    patched = model.clone()
    patched.model_options[RULES_KEY] = (rule, *model.model_options.get(RULES_KEY, ()))
    # Not SAMPLER_SAMPLE: accelerator packs disable themselves beside a wrapper of that type that they don't know.
    patched.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, WRAPPER_KEY)
    patched.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, WRAPPER_KEY, _wrap_outer_sample)
    return patched


def _wrap_outer_sample(
    executor: Any, noise: Tensor, latent_image: Tensor, sampler: Any, sigmas: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    guider = executor.class_obj
    schedule = Schedule(sigmas, guider.model_patcher)
    function = getattr(sampler, "sampler_function", None)
    solver = identify_solver(function, getattr(sampler, "extra_options", {}), schedule.is_flow)
    context = RunContext(guider, schedule, solver, latent_image, float(sigmas.max()))
    with _join_run(guider.model_options.get(RULES_KEY, ()), context, {}):
        return executor(noise, latent_image, sampler, sigmas, *args, **kwargs)


def wrap_sampler(sampler: Any, participant: Participant) -> Any:
    wrapped = copy.copy(sampler)
    if not hasattr(sampler, "sampler_function"):
        wrapped.sample = partial(_wrap_sample_method, participant, sampler.sample)
        return wrapped
    function = sampler.sampler_function

    # Other packs wrap a SAMPLER by calling this function, so the hooks must be installed inside it.
    @wraps(function)
    def sample(model: Any, x: Tensor, sigmas: Tensor, extra_args: Any = None, *args: Any, **options: Any) -> Tensor:
        def call_function(run_args: Any) -> Tensor:
            if args:
                return function(model, x, sigmas, run_args, *args, **options)
            return function(model, x, sigmas, extra_args=run_args, **options)

        guider = _find_guider(model)
        if guider is None:
            if isinstance(participant, Rule):
                submit_run(participant, SkipReason.MODEL_HIDDEN)
            return call_function(extra_args or {})
        schedule = Schedule(sigmas, guider.model_patcher)
        max_sigma = float(getattr(model, "sigmas", sigmas).max())
        latent_image = getattr(model, "latent_image", None)
        solver = identify_solver(function, options, schedule.is_flow)
        context = RunContext(guider, schedule, solver, latent_image, max_sigma)
        with _join_run([participant], context, extra_args or {}) as run_args:
            return call_function(run_args)

    wrapped.sampler_function = sample
    wrapped.extra_options = dict(getattr(sampler, "extra_options", {}))  # Some packs edit these in place.
    return wrapped


def _wrap_sample_method(
    participant: Participant, sample: Any, guider: Any, sigmas: Tensor, extra_args: Any, *args: Any, **kwargs: Any
) -> Tensor:
    context = RunContext(guider, Schedule(sigmas, guider.model_patcher), None, None, float(sigmas.max()))
    with _join_run([participant], context, extra_args) as run_args:
        return sample(guider, sigmas, run_args, *args, **kwargs)


def _find_guider(model: Any) -> Any:
    while model is not None and not hasattr(model, "model_options"):
        model = getattr(model, "inner_model", None)
    return model


@contextmanager
def _join_run(participants: Sequence[Participant], context: RunContext, extra_args: Any) -> Iterator[dict[str, Any]]:
    """Add `participants` to the guider's run, creating it if needed. Yield the `extra_args` to sample with."""
    traces = [RuleTrace(each, context) for each in participants if isinstance(each, Rule)]
    guider = context.guider
    original_options = guider.model_options
    run = original_options.get(RUN_KEY)
    if run is None:
        run = Run()
        guider.model_options = run.add_mask_function(run.add_predict_noise_wrappers(original_options))
        if "model_options" in extra_args:  # A running sampler already has its own copy.
            extra_args = extra_args | {"model_options": run.add_mask_function(extra_args["model_options"])}
    original_traces = run.traces
    original_observers = run.observers
    run.traces = [*run.traces, *traces]
    run.observers = [*run.observers, *(each for each in participants if not isinstance(each, Rule))]
    try:
        yield extra_args
    finally:
        guider.model_options = original_options
        run.traces = original_traces
        run.observers = original_observers
    for trace in traces:
        submit_run(trace.rule, trace.finish())
