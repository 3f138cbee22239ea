"""Attaches a rule to a copy of a MODEL or a SAMPLER, and reports on each run that it takes part in."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from .hooks.install import install_run_hooks
from .hooks.model_options import WRAPPER_KEY
from .hooks.rules import Rule
from .hooks.run import Observer
from .hooks.run_start import RunStart, infer_run_start
from .hooks.schedule import Schedule
from .hooks.skip_reason import SkipReason
from .hooks.trace import RuleTrace
from .reports.delivery import submit_run

RULES_KEY = "tag_rules"
PENDING_RULES_KEY = "tag_pending_rules"
# The parameters of a SAMPLER's `sample` method that follow `extra_args`.
SAMPLE_PARAMETERS = ("callback", "noise", "latent_image", "denoise_mask")

Participant = Rule | Observer


def patch_model(model: ModelPatcher, rule: Rule) -> ModelPatcher:
    patched = model.clone()
    patched.model_options[RULES_KEY] = (rule, *model.model_options.get(RULES_KEY, ()))
    wrappers = {WrappersMP.OUTER_SAMPLE: _report_bypassed_rules, WrappersMP.SAMPLER_SAMPLE: _sample_with_model_rules}
    for wrapper_type, wrapper in wrappers.items():
        patched.remove_wrappers_with_key(wrapper_type, WRAPPER_KEY)
        patched.add_wrapper_with_key(wrapper_type, WRAPPER_KEY, wrapper)
    return patched


def wrap_sampler(sampler: Any, participant: Participant) -> Any:
    wrapped = copy.copy(sampler)
    if not hasattr(sampler, "sampler_function"):
        wrapped.sample = partial(_call_sample_method, [participant], sampler.sample)
        return wrapped

    # Other packs wrap a SAMPLER by calling this function, so the hooks must be installed inside it.
    @wraps(sampler.sampler_function)
    def sample(model: Any, x: Tensor, sigmas: Tensor, extra_args: Any = None, *args: Any, **options: Any) -> Tensor:
        extra_args = extra_args or {}
        guider = _find_guider(model)
        start = infer_run_start(model, guider, x, sigmas)
        with _join_run([participant], guider, sigmas, start, extra_args, extra_args.get("denoise_mask")) as run_args:
            if args:
                return sampler.sampler_function(model, x, sigmas, run_args, *args, **options)
            return sampler.sampler_function(model, x, sigmas, extra_args=run_args, **options)

    wrapped.sampler_function = sample
    wrapped.extra_options = dict(getattr(sampler, "extra_options", {}))  # Some packs edit these in place.
    return wrapped


def _find_guider(model: Any) -> Any:
    while model is not None and not hasattr(model, "model_options"):
        model = getattr(model, "inner_model", None)
    return model


def _report_bypassed_rules(executor: Any, *args: Any, **kwargs: Any) -> Tensor:
    """A guider with its own copy of ComfyUI's sampling loop may never call `_sample_with_model_rules`."""
    options = executor.class_obj.model_options
    # A set, because ComfyUI's copies of the options share sets and duplicate lists.
    pending_rules = options[PENDING_RULES_KEY] = set(options.get(RULES_KEY, ()))
    samples = executor(*args, **kwargs)
    for rule in pending_rules:
        submit_run(rule, SkipReason.HOOKS_BYPASSED)
    return samples


def _sample_with_model_rules(executor: Any, guider: Any, *args: Any, **kwargs: Any) -> Tensor:
    guider.model_options.get(PENDING_RULES_KEY, set()).clear()
    return _call_sample_method(guider.model_options.get(RULES_KEY, ()), executor, guider, *args, **kwargs)


def _call_sample_method(
    participants: Sequence[Participant],
    sample: Any,
    guider: Any,
    sigmas: Tensor,
    extra_args: Any,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    arguments = dict(zip(SAMPLE_PARAMETERS, args, strict=False)) | kwargs
    start = RunStart(arguments.get("noise"), arguments.get("latent_image"))
    with _join_run(participants, guider, sigmas, start, extra_args, arguments.get("denoise_mask")) as run_args:
        return sample(guider, sigmas, run_args, *args, **kwargs)


@contextmanager
def _join_run(
    participants: Sequence[Participant], guider: Any, sigmas: Tensor, start: RunStart, extra_args: Any, mask: Any
) -> Iterator[dict[str, Any]]:
    """Yield the `extra_args` to sample with, and afterwards submit each rule's trace."""
    rules = [participant for participant in participants if isinstance(participant, Rule)]
    observers = [participant for participant in participants if not isinstance(participant, Rule)]
    if guider is None:
        yield extra_args
        for rule in rules:
            submit_run(rule, SkipReason.MODEL_HIDDEN)
        return
    schedule = Schedule(sigmas, guider.model_patcher)
    traces = [RuleTrace(rule, guider, schedule, start) for rule in rules]
    with install_run_hooks(guider, traces, observers, extra_args, mask) as run_args:
        yield run_args
    for trace in traces:
        submit_run(trace.rule, trace.finish())
