"""Each rule's settings and its pure functions of a prediction. Rules are frozen, so ComfyUI may cache and copy them."""

from .auto import AutoRule
from .balanced import BalancedRule
from .base import Rule
from .guidance import CFGRule
from .step import PaperRule, StepRule

STEP_RULE_BY_MODE: dict[str, type[StepRule]] = {rule.mode: rule for rule in (AutoRule, PaperRule, BalancedRule)}

__all__ = ["STEP_RULE_BY_MODE", "CFGRule", "Rule", "StepRule"]
