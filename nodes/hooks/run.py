"""One sampling run's hooks: two PREDICT_NOISE wrappers, and a function that observes the mask."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from .capture import PredictionCapture
from .model_options import POST_CFG_KEY, add_wrappers
from .prediction import Prediction
from .rules.base import Plan, Stage
from .skip_reason import SkipReason
from .trace import RuleTrace

RUN_KEY = "tag_run"
CALL_STATE_KEY = "tag_call"
MASK_FUNCTION_KEY = "denoise_mask_function"
OWN_WRAPPER_COUNT = 2

# Receives each model call's sigma and its final prediction, split into streams.
Observer = Callable[[float, list[Prediction]], None]
ActiveRules = list[tuple[RuleTrace, Plan]]


class _CallState(NamedTuple):
    """What the outermost and the innermost wrapper of one model call share."""

    guidance_rules: ActiveRules
    needs_prompts: bool
    is_cfg_pp: bool
    stream_shapes: list[torch.Size]
    predictions: list[Prediction]  # Empty after a cache hit, or if no rule needed a capture.


class Run:
    def __init__(self) -> None:
        self.traces: list[RuleTrace] = []  # Of two rules with one name, the earlier has priority.
        self.observers: list[Observer] = []
        self._mask: Tensor | None = None
        self._last_guidance: Tensor | None = None

    def add_predict_noise_wrappers(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return a guider's `options` with both wrappers."""
        options = add_wrappers(options, WrappersMP.PREDICT_NOISE, self._wrap_outermost, self._wrap_innermost)
        return options | {RUN_KEY: self}

    def add_mask_function(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return a sampler's `options` with a hook that sees each call's mask, which patches and windows change."""
        compute_mask = options.get(MASK_FUNCTION_KEY, lambda sigma, mask, **_: mask)

        def record_mask(*args: Any, **kwargs: Any) -> Tensor:
            self._mask = mask = compute_mask(*args, **kwargs)
            return mask

        return options | {MASK_FUNCTION_KEY: record_mask}

    def _wrap_outermost(self, executor: Any, x: Tensor, timestep: Tensor, model_options: Any, *args: Any) -> Any:
        guider = executor.class_obj
        sigma = timestep.ravel()[0].item()  # The call's only read from the device.
        active_rules = self._select_rules(sigma, x)
        step_rules = [(trace, plan) for trace, plan in active_rules if trace.rule.stage is Stage.STEP]
        state = _CallState(
            guidance_rules=[(trace, plan) for trace, plan in active_rules if trace.rule.stage is Stage.GUIDANCE],
            needs_prompts=any(trace.rule.needs_prompt_predictions for trace, _ in active_rules),
            # A CFG++ sampler is recognised by the post-CFG function that it adds. Names don't identify them.
            is_cfg_pp=len(model_options.get(POST_CFG_KEY, ())) > len(guider.model_options.get(POST_CFG_KEY, ())),
            stream_shapes=_get_stream_shapes(guider),
            predictions=[],
        )
        denoised = executor(x, timestep, model_options | {CALL_STATE_KEY: state}, *args)

        if not state.predictions:
            for trace, _ in state.guidance_rules:
                trace.record_skip(SkipReason.CACHED)
        if len(state.predictions) == 1 and state.predictions[0].latent.shape == x.shape:
            prediction = state.predictions[0]._replace(latent=x, denoised=denoised)
        else:
            prediction = Prediction(x, denoised, self._get_mask(x))
        may_have_cache = len(executor.wrappers) > OWN_WRAPPER_COUNT
        if may_have_cache and any(trace.rule.needs_prompt_predictions for trace, _ in step_rules):
            prediction = self._restore_cached_guidance(prediction, is_cache_hit=not state.predictions)
        result = _apply_rules(step_rules, prediction, state.stream_shapes)

        for trace in self.traces:
            trace.amplifier.observe_prediction(prediction, state.stream_shapes, is_returned=result is denoised)
        if self.observers and prediction.is_single and not denoised.requires_grad:
            for observe in self.observers:
                observe(sigma, prediction._replace(denoised=result).split_streams(state.stream_shapes))
        return result

    def _wrap_innermost(
        self, executor: Any, x: Tensor, timestep: Tensor, model_options: Any, *args: Any, **kwargs: Any
    ) -> Any:
        state: _CallState | None = model_options.get(CALL_STATE_KEY)
        if state is None or not (state.needs_prompts or state.is_cfg_pp):
            return executor(x, timestep, model_options, *args, **kwargs)
        capture = PredictionCapture(x)
        if state.needs_prompts:
            model_options = capture.capture_prompts(executor.class_obj, model_options)
        if state.is_cfg_pp:
            model_options = capture.capture_retained(model_options)
        denoised = executor(x, timestep, model_options, *args, **kwargs)
        prediction = capture.create_prediction(denoised, self._get_mask(x))
        state.predictions.append(prediction)

        if not state.guidance_rules or type(denoised) not in (tuple, list):
            return _apply_rules(state.guidance_rules, prediction, state.stream_shapes)
        # A guider may return several results, each with its own cfg. The captured CFG result is the first one's.
        first, *others = denoised
        predictions = [prediction._replace(denoised=first)]
        predictions += [prediction._replace(denoised=other, cfg_result=None, retained=()) for other in others]
        return type(denoised)(_apply_rules(state.guidance_rules, each, state.stream_shapes) for each in predictions)

    def _select_rules(self, sigma: float, latent: Tensor) -> ActiveRules:
        """Return the rules that apply to a model call, and record why the others don't."""
        exclusive_traces = [trace for trace in self.traces if trace.rule.exclusive]
        active_rules = []
        claimed_names = set()
        for trace in self.traces:
            plan = trace.begin_call(sigma, latent)
            if exclusive_traces and trace is not exclusive_traces[0]:
                plan = SkipReason.SWEEP_ACTIVE
            elif plan is not SkipReason.OUTSIDE_WINDOW:
                # A rule claims every call in its window, even one that it leaves unchanged.
                if trace.rule.name in claimed_names:
                    plan = SkipReason.OVERRIDDEN
                claimed_names.add(trace.rule.name)
            if isinstance(plan, SkipReason):
                trace.record_skip(plan)
            else:
                active_rules.append((trace, plan))
        return active_rules

    def _restore_cached_guidance(self, prediction: Prediction, is_cache_hit: bool) -> Prediction:
        """A cache hit repeats the last result, so it contains that result's guidance."""
        if not prediction.is_single:
            return prediction
        if not is_cache_hit:
            self._last_guidance = None if prediction.cond is None else prediction.denoised - prediction.cond
        elif self._last_guidance is not None and self._last_guidance.shape == prediction.latent.shape:
            return prediction._replace(cond=prediction.denoised - self._last_guidance)
        return prediction

    def _get_mask(self, latent: Tensor) -> Tensor | None:
        # After the last sequential context window, `_mask` is still that window's.
        return self._mask if self._mask is not None and self._mask.shape == latent.shape else None


def _apply_rules(active_rules: ActiveRules, prediction: Prediction, stream_shapes: list[torch.Size]) -> Tensor:
    for trace, plan in active_rules:
        prediction = prediction._replace(denoised=trace.apply_rule(plan, prediction, stream_shapes))
    return prediction.denoised


def _get_stream_shapes(guider: Any) -> list[torch.Size]:
    """Return the shapes that a nested latent was packed from. Every ComfyUI version has them in the conditioning."""
    for conds in getattr(guider, "conds", {}).values():
        for cond in conds or ():
            if shapes := cond.get("model_conds", {}).get("latent_shapes"):
                return list(shapes.cond) if len(shapes.cond) > 1 else []
    return []
