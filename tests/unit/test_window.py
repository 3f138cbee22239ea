import pytest

from comfyui_tag.nodes.core import Window


@pytest.mark.parametrize(
    ("window", "weights"),
    [
        (Window(), {0: 1, 0.6: 1, 0.61: 0}),
        (Window(0.3, 0.3), {0.29: 0, 0.3: 1, 0.31: 0}),
        (Window(0.2, 0.6, 0.5), {0.2: 0, 0.225: 5 / 32, 0.25: 0.5, 0.3: 1, 0.5: 1, 0.55: 0.5, 0.6: 0}),
        (Window(0.2, 0.6, 1), {0.3: 0.5, 0.4: 1, 0.5: 0.5}),
        (Window(0, 0.8, 0.5), {0: 1, 0.6: 1, 0.7: 0.5}),
        (Window(0.2, 1, 0.5), {0.3: 0.5, 1: 1}),
        (Window(0, 1, 1), {0: 1, 0.5: 1, 1: 1}),
    ],
)
def test_weights(window, weights):
    assert {percent: window.compute_weight(percent) for percent in weights} == pytest.approx(weights)
