"""The paper gives no values for Wan2.2 or SV3D, so the templates' own are checked on an exact model.

Each latent has the template's frame count, height and width. Channels and SV3D's views are statistically alike, so
there are fewer of them.
"""

from typing import NamedTuple

import pytest
import torch

from support import bundled, prompted_model
from tools import host
from tools.models import create_conditioning

PROMPT_SHARE = 0.2
MIN_CONTRAST_GAIN = 1.01
MAX_CONTRAST_GAIN = 1.1


class Case(NamedTuple):
    model_type: str
    latent_shape: tuple[int, ...]
    excessive_values: dict[str, float]
    sampling_settings: dict[str, float] = {}  # noqa: RUF012


EXCESSIVE_CFG_RULE = {"strength": 3.0, "end_percent": 1.0}
CASES = {
    "tag_wan22_5b": Case("FLOW", (1, 1, 31, 44, 80), EXCESSIVE_CFG_RULE),
    "tag_wan22_14b": Case("FLOW", (1, 1, 21, 80, 80), EXCESSIVE_CFG_RULE),
    "tag_sv3d": Case("V_PREDICTION_EDM", (3, 4, 72, 72), {"eta": 1.2}, {"sigma_max": 700.0, "sigma_min": 0.002}),
}


def sample_template(name, case, tag_values, prompt_share=PROMPT_SHARE):
    """Run the template's sampling nodes on the exact model, with `tag_values` on its TAG nodes."""
    prompt = bundled.set_tag_inputs(bundled.load_api_workflow(name), tag_values)
    model = prompted_model.create_model(case.model_type, case.latent_shape[1:], prompt_share, **case.sampling_settings)
    positive, negative = create_conditioning(1.0), create_conditioning(0.0)
    latent = {"samples": torch.zeros(case.latent_shape)}

    def evaluate_link(node_id, output_index):
        node = prompt[node_id]
        match node["class_type"]:
            case "UNETLoader" | "ImageOnlyCheckpointLoader":
                return model
            case "CLIPTextEncode":
                return positive if node["_meta"]["title"] == "Prompt" else negative
            case "Wan22ImageToVideoLatent" | "EmptyHunyuanLatentVideo":
                return latent
            case "SV3D_Conditioning":
                return (positive, negative, latent)[output_index]
        inputs = {key: evaluate_link(*item) if isinstance(item, list) else item for key, item in node["inputs"].items()}
        return host.execute_node(node["class_type"], **inputs)[output_index]

    return evaluate_link(*prompt[bundled.find_node_id(prompt, "VAEDecode")]["inputs"]["samples"])["samples"]


@pytest.mark.parametrize("name", CASES)
def test_starting_values_act_without_burning_the_contrast(name):
    case = CASES[name]
    off, actual, excessive = (
        sample_template(name, case, values).std() for values in (bundled.OFF_VALUES, {}, case.excessive_values)
    )
    assert MIN_CONTRAST_GAIN < actual / off < MAX_CONTRAST_GAIN < excessive / off
