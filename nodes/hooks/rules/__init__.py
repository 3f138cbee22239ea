"""Each rule's settings, and how it calls its equation. Rules are frozen, so ComfyUI may cache and copy them."""

from .auto import AutoRule
from .base import Rule
from .guidance import CFGRule
from .step import BalancedRule, PaperRule, StepRule

STEP_RULE_BY_MODE: dict[str, type[StepRule]] = {rule.mode: rule for rule in (AutoRule, PaperRule, BalancedRule)}

__all__ = ["STEP_RULE_BY_MODE", "CFGRule", "Rule", "StepRule"]
