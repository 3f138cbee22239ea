"""Why a rule changed nothing, on one model call or in a whole run."""

from enum import Enum


class SkipReason(Enum):
    """A cause, and the remedy if it held for a whole run. An empty remedy means that nothing is wrong.

    The lower-case member names are the codes in `tag.report`. A cause is formatted with the report's `cause_values`.
    """

    # On one model call.
    OUTSIDE_WINDOW = "the step lay outside its window", ""
    FIRST_STEP = "auto had no earlier step to build on", "Use more steps, or a wider TAG Window."
    ACCURATE_SAMPLER = "this sampler already keeps the detail", "Raise eta above 1.1 for more detail."
    UNKNOWN_SAMPLER = "auto doesn't know this sampler", "Raise eta above 1.1, or use a core sampler such as euler."
    NO_NOISE = "this model samples without noise, which auto needs", "Use paper mode."
    SIGMAS_RISING = "the run's sigmas never fall, as in inversion or training", ""
    OVERRIDDEN = "another node with this rule took over", "Remove one, or give them separate windows."
    SWEEP_ACTIVE = "a TAG Sweep took over", ""
    CACHED = "a cache repeated an earlier step", "Remove the cache node."
    TRAINING = "the model was being trained or differentiated", ""
    MULTIPLE_PREDICTIONS = "the guider gave no single prediction", "Use TAG in a separate pass."
    NOT_FINITE = "the model gave NaN or infinity", "Check the model and its precision."
    EMPTY_MASK = "the mask was empty", "Check the mask."
    ZEROED = "another patch had zeroed the step", "Check that patch."
    NO_POSITIVE = "there was no positive prediction", "Check the positive prompt's range."
    NO_NEGATIVE = "there was no negative prediction", "Use cfg above 1 with a negative prompt, or use TAG Model Patch."
    UNGUIDED = (
        "cfg was 1, or the negative equal to the positive",
        "Use cfg above 1 with prompts that differ, or use TAG Model Patch.",
    )
    NO_CHANGE = "there was nothing to change", "Use a negative prompt that differs from the positive."

    # On one model call, for a part of the rule only.
    FEW_STEPS = (
        "auto was gentle, since a short run at a low cfg may be a distilled model",
        "Raise eta for more, or use 16 steps or more if the model isn't distilled.",
    )
    POSITIVE_HIDDEN = "the guider hid its positive prediction, so guidance was not limited", ""

    # In a whole run.
    OFF = "is off", ""
    HOOKS_BYPASSED = "this guider or sampler bypasses ComfyUI's hooks", "Use a core one."
    MODEL_HIDDEN = "another sampler hid the model from it", "Put TAG Sampler after that one, or use TAG Model Patch."
    NO_STEPS = "the run has no steps", "Check denoise, and the start and end steps."
    AFTER_DEFAULT_WINDOW = (
        "it acts early in the noise schedule, and this pass starts at {position:.2f}, so it is left as it is",
        "",
    )
    WINDOW_BEFORE_RUN = (
        "its window, {start:g} to {end:g}, ends before this run starts, at {position:.2f}",
        "Raise end_percent.",
    )
    WINDOW_AFTER_RUN = (
        "its window, {start:g} to {end:g}, starts after this run's last step, at {position:.2f}",
        "Lower start_percent.",
    )
    WINDOW_BETWEEN_STEPS = (
        "its window, {start:g} to {end:g}, falls between two steps",
        "Widen it, lower fade, or use more steps.",
    )

    def __init__(self, cause: str, remedy: str) -> None:
        self.cause = cause
        self.remedy = remedy

    @property
    def code(self) -> str:
        return self.name.lower()
