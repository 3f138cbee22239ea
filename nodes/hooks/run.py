"""One sampling run's two PREDICT_NOISE wrappers, and the order of their steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .application import apply_rules
from .capture import PredictionCapture
from .model_options import count_post_cfg_functions
from .prediction import Prediction
from .read_back import read_back_call
from .rules.base import Stage
from .selection import Selection, select_rules
from .skip_reason import SkipReason
from .trace import RuleTrace

CALL_STATE_KEY = "tag_call"
OWN_WRAPPER_COUNT = 2

# Receives each model call's sigma and its final prediction, split into streams.
Observer = Callable[[float, list[Prediction]], None]


class _CallState(NamedTuple):
    """What the outermost and the innermost wrapper of one model call share."""

    selection: Selection
    is_cfg_pp: bool
    predictions: list[Prediction]  # Empty after a cache hit, or if no rule needed a capture.

    @property
    def needs_capture(self) -> bool:
        return bool(self.is_cfg_pp or self.selection.guidance_rules or self.selection.prompt_stages)


class Run:
    def __init__(self, guider: Any, mask: Tensor | None) -> None:
        self.mask = mask
        self.stream_shapes = get_stream_shapes(guider)
        self.traces: list[RuleTrace] = []  # Of two rules with one name, the earlier has priority.
        self.observers: list[Observer] = []
        self._guider_post_cfg_count = count_post_cfg_functions(guider.model_options)
        self._last_guidance: Tensor | None = None

    def wrap_outermost(self, executor: Any, x: Tensor, timestep: Tensor, model_options: Any, *args: Any) -> Any:
        """The PREDICT_NOISE wrapper of `Stage.STEP`."""
        sigma, samples = read_back_call(timestep, [trace.resolver.gather_samples(x) for trace in self.traces])
        # A CFG++ sampler is recognised by the post-CFG function that it adds. Names don't identify them.
        is_cfg_pp = count_post_cfg_functions(model_options) > self._guider_post_cfg_count
        calls = [trace.begin_call(sigma, x, is_cfg_pp, each) for trace, each in zip(self.traces, samples, strict=True)]
        selection = select_rules(self.traces, calls)
        state = _CallState(selection, is_cfg_pp, [])
        denoised = executor(x, timestep, model_options | {CALL_STATE_KEY: state}, *args)

        if not state.predictions:
            for active in selection.guidance_rules:
                active.trace.add_record(SkipReason.CACHED)
        if len(state.predictions) == 1 and state.predictions[0].latent.shape == x.shape:
            prediction = state.predictions[0]._replace(latent=x, denoised=denoised)
        else:
            prediction = Prediction(x, denoised, self._get_mask(x))
        may_have_cache = len(executor.wrappers) > OWN_WRAPPER_COUNT
        if may_have_cache and Stage.STEP in selection.prompt_stages:
            prediction = self._restore_cached_guidance(prediction, is_cache_hit=not state.predictions)
        prediction = apply_rules(selection.step_rules, prediction, self.stream_shapes)

        resolvers = [trace.resolver for trace in self.traces if trace.resolver.needs_prediction]
        if (resolvers or self.observers) and not prediction.find_skip_reason():
            for resolver in resolvers:
                resolver.observe_prediction(prediction)
            for observe in self.observers:
                observe(sigma, prediction.split_streams(self.stream_shapes))
        return prediction.denoised

    def wrap_innermost(
        self, executor: Any, x: Tensor, timestep: Tensor, model_options: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """The PREDICT_NOISE wrapper of `Stage.GUIDANCE`."""
        state: _CallState | None = model_options.get(CALL_STATE_KEY)
        if state is None or not state.needs_capture:
            return executor(x, timestep, model_options, *args, **kwargs)
        capture = PredictionCapture(x)
        if state.selection.prompt_stages:
            model_options = capture.capture_prompts(executor.class_obj, model_options)
        if state.is_cfg_pp:
            model_options = capture.capture_retained(model_options)
        denoised = executor(x, timestep, model_options, *args, **kwargs)
        prediction = capture.create_prediction(denoised, self._get_mask(x))
        state.predictions.append(prediction)

        guidance_rules = state.selection.guidance_rules
        if not guidance_rules or type(denoised) not in (tuple, list):
            return apply_rules(guidance_rules, prediction, self.stream_shapes).denoised
        # A guider may return several results, each with its own cfg. The captured CFG result is the first one's.
        first, *others = denoised
        predictions = [prediction._replace(denoised=first)]
        predictions += [prediction._replace(denoised=other, cfg_result=None, retained=()) for other in others]
        return type(denoised)(apply_rules(guidance_rules, each, self.stream_shapes).denoised for each in predictions)

    def _restore_cached_guidance(self, prediction: Prediction, is_cache_hit: bool) -> Prediction:
        """A cache hit repeats the last result, so it contains that result's guidance."""
        if prediction.find_skip_reason():
            return prediction
        if not is_cache_hit:
            self._last_guidance = None if prediction.cond is None else prediction.denoised - prediction.cond
        elif self._last_guidance is not None and self._last_guidance.shape == prediction.latent.shape:
            return prediction._replace(cond=prediction.denoised - self._last_guidance)
        return prediction

    def _get_mask(self, latent: Tensor) -> Tensor | None:
        # A sampler that resizes the latent doesn't resize the mask.
        return self.mask if self.mask is not None and self.mask.shape == latent.shape else None


def get_stream_shapes(guider: Any) -> list[torch.Size]:
    """Return the shapes that a nested latent was packed from. Every ComfyUI version has them in the conditioning."""
    for conds in getattr(guider, "conds", {}).values():
        for cond in conds or ():
            if shapes := cond.get("model_conds", {}).get("latent_shapes"):
                return list(shapes.cond) if len(shapes.cond) > 1 else []
    return []
