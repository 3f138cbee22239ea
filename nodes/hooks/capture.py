"""Captures the predictions that a guider makes in one model call. These hooks change nothing."""

from typing import Any, TypeGuard

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from .model_options import add_post_cfg_function, add_wrappers
from .prediction import Prediction

PROMPT_BY_FIELD = {"cond": "positive", "uncond": "negative"}


class PredictionCapture:
    def __init__(self, latent: Tensor) -> None:
        self._latent = latent
        self._prompt_by_uuid: dict[Any, str] = {}
        self._tensors: dict[str, Tensor] = {}
        self._retained: dict[int, Tensor] = {}
        self._is_regional = False

    def capture_prompts(self, guider: Any, options: dict[str, Any]) -> dict[str, Any]:
        """Return `options` with the hooks that capture the positive and negative predictions."""
        # Guiders copy their prompts, and pass them in any order. The uuid survives that.
        prompts = guider.conds if "positive" in getattr(guider, "conds", ()) else {}
        self._prompt_by_uuid = {conds[0].get("uuid"): name for name, conds in prompts.items() if conds}
        options = add_wrappers(options, WrappersMP.CALC_COND_BATCH, self._record_raw_predictions)
        return add_post_cfg_function(options, self._record_cfg_inputs)

    def capture_retained(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return `options` with the hook that captures what a CFG++ sampler retains."""
        return add_post_cfg_function(options, self._record_retained)

    def create_prediction(self, denoised: Tensor, mask: Tensor | None) -> Prediction:
        tensors = self._tensors
        for field in PROMPT_BY_FIELD:
            # A guider that runs no CFG hook has only raw predictions.
            raw = tensors.pop(f"raw_{field}", None)
            if raw is not None and tensors.setdefault(field, raw) is not raw:
                # A pre-CFG patch replaced it, which can hide the zeros that ComfyUI returns for a skipped prompt.
                is_computed = raw != 0 if self._is_regional else raw.any()
                tensors[field] = tensors[field] * is_computed
        retained = tuple(self._retained.values())
        return Prediction(self._latent, denoised, mask, is_regional=self._is_regional, retained=retained, **tensors)

    def _record_raw_predictions(self, executor: Any, model: Any, prompts: Any, *args: Any, **kwargs: Any) -> Any:
        predictions = executor(model, prompts, *args, **kwargs)
        for conds, prediction in zip(prompts, predictions, strict=False):
            for field, prompt in PROMPT_BY_FIELD.items():
                if conds and self._prompt_by_uuid.get(conds[0].get("uuid")) == prompt:
                    self._record_tensor(f"raw_{field}", prediction, conds)
        return predictions

    def _record_cfg_inputs(self, args: dict[str, Any]) -> Tensor:
        """Record the predictions after pre-CFG patches. A guider may pass a third prompt under either key."""
        has_third_prompt = False
        for field, prompt in PROMPT_BY_FIELD.items():
            conds = args.get(field)
            if conds and self._prompt_by_uuid.get(conds[0].get("uuid"), prompt) == prompt:
                self._record_tensor(field, args.get(f"{field}_denoised"), conds)
            elif conds:
                has_third_prompt = True
        if not has_third_prompt:
            self._record_tensor("cfg_result", args["denoised"])
        return args["denoised"]

    def _record_retained(self, args: dict[str, Any]) -> Tensor:
        # With no negative, some samplers step along the positive prediction, and others along the negative's zeros.
        keys = ["uncond_denoised"] if args.get("uncond") is not None else ["uncond_denoised", "cond_denoised"]
        for prediction in map(args.get, keys):
            if self._has_latent_shape(prediction):
                self._retained[id(prediction)] = prediction
        return args["denoised"]

    def _record_tensor(self, field: str, prediction: Any, conds: Any = ()) -> None:
        # The first one is kept: patches such as PAG then run the same prompt through a perturbed model.
        if self._has_latent_shape(prediction):
            self._tensors.setdefault(field, prediction)
            self._is_regional |= any("mask" in cond or "area" in cond for cond in conds)

    def _has_latent_shape(self, prediction: Any) -> TypeGuard[Tensor]:
        return isinstance(prediction, Tensor) and prediction.shape == self._latent.shape
