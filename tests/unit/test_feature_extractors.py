"""Each feature extractor, against its publisher's own preprocessing."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional as F
from transformers import AutoImageProcessor, AutoModel

from tools.hub import download_model
from tools.project import ROOT
from tools.scoring import FEATURE_EXTRACTORS, extract_features


def compute_inception_features(model_directory, image):
    model = torchvision.models.inception_v3(aux_logits=False, transform_input=True, init_weights=False).eval()
    model.fc = torch.nn.Identity()
    assert not model.load_state_dict(load_file(Path(model_directory, "model.safetensors")), strict=False).missing_keys
    preprocess = torchvision.models.Inception_V3_Weights.DEFAULT.transforms(resize_size=299)
    return model(preprocess(image)[None])


def compute_dinov2_features(model_directory, image):
    preprocess = AutoImageProcessor.from_pretrained(model_directory)
    inputs = preprocess(image, size={"shortest_edge": 224}, return_tensors="pt")
    class_token = AutoModel.from_pretrained(model_directory)(**inputs).last_hidden_state[:, 0]
    return F.normalize(class_token) * class_token.shape[1] ** 0.5


@pytest.mark.parametrize(
    ("name", "compute_expected"), [("Inception", compute_inception_features), ("DINOv2", compute_dinov2_features)]
)
def test_features_match_the_published_pipeline(name, compute_expected):
    image = Image.open(ROOT / "workflows/tag_sdxl.jpg").convert("RGB").resize((128, 128))
    with torch.no_grad():
        expected = compute_expected(download_model(FEATURE_EXTRACTORS[name].repository), image)
    features = extract_features(torch.from_numpy(np.array(image))[None] / 255, name)
    # The published pipelines round to 8 bits again after resizing.
    assert (features - expected).norm() < 0.02 * expected.norm()
