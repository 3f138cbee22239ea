"""Edits of ComfyUI's `model_options`. Each returns a copy."""

from typing import Any

WRAPPER_KEY = "tag"
POST_CFG_KEY = "sampler_post_cfg_function"


def add_wrappers(options: dict[str, Any], wrapper_type: str, outermost: Any, *innermost: Any) -> dict[str, Any]:
    """Add our wrappers on both sides of all others of `wrapper_type`."""
    transformer_options = options.get("transformer_options", {})
    wrappers = transformer_options.get("wrappers", {})
    ordered = {WRAPPER_KEY: [outermost], **wrappers.get(wrapper_type, {}), f"{WRAPPER_KEY} innermost": list(innermost)}
    return options | {"transformer_options": transformer_options | {"wrappers": wrappers | {wrapper_type: ordered}}}


def add_post_cfg_function(options: dict[str, Any], function: Any) -> dict[str, Any]:
    """Add `function` before all others."""
    return options | {POST_CFG_KEY: [function, *options.get(POST_CFG_KEY, ())]}
