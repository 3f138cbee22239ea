"""Guiders and CFG patches in the style of other packs."""

import comfy.samplers


def create_guider_factory(guider_class):
    def create_guider(graph):
        guider = guider_class(graph.model)
        guider.set_conds(graph.positive, graph.negative)
        guider.set_cfg(graph.cfg)
        return guider

    return create_guider


def add_zero_init(graph):
    """Zero the first two predictions, as KJNodes' CFG-Zero* does."""

    def apply_cfg(args):
        return args["uncond"].lerp(args["cond"], args["cond_scale"]) * (args["sigma"][0] < 0.8)

    model = graph.model.clone()
    model.set_model_sampler_cfg_function(apply_cfg)
    return graph.replace(model=model)


class TwoOutputGuider(comfy.samplers.CFGGuider):
    def predict_noise(self, *args):
        result = super().predict_noise(*args)
        return result, 2 * result


class PredictNoiseBypassGuider(comfy.samplers.CFGGuider):
    def __call__(self, *args, **kwargs):
        return self.predict_noise(*args, **kwargs)
