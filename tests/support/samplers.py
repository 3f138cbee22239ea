"""Samplers that call other samplers, in the ways that other packs do."""

from functools import partial

import comfy.samplers

from .graphs import select_sampler


def chain_samplers(first, second):
    def sample(model, x, sigmas, **options):
        intermediate = first.sampler_function(model, x, sigmas[:5], **options)
        return second.sampler_function(model, intermediate, sigmas[4:], **options)

    return comfy.samplers.KSAMPLER(sample)


def wrap_like_detail_daemon(sampler):
    """Wrap as Detail Daemon does: a new KSAMPLER, and a model proxy that scales sigma and has two attributes."""

    def sample(model, x, sigmas, *, wrapped, **arguments):
        def scaled_model(x, sigma, **extra_args):
            return model(x, sigma * 0.97, **extra_args)

        scaled_model.inner_model, scaled_model.sigmas = model.inner_model, model.sigmas
        return wrapped.sampler_function(scaled_model, x, sigmas, **arguments, **wrapped.extra_options)

    return comfy.samplers.KSAMPLER(sample, {"wrapped": sampler})


def sample_first_output(model, x, sigmas, **options):
    """Select the guider's first output, as LanPaint's sampler does."""

    def predict_first(x, sigma, denoise_mask, **extra_args):
        return model.inner_model(x, sigma, **extra_args)[0]

    return select_sampler("euler").sampler_function(predict_first, x, sigmas, **options)


def wrap_model_in_partial(inner):
    return comfy.samplers.KSAMPLER(lambda model, *args, **kw: inner.sampler_function(partial(model), *args, **kw))
