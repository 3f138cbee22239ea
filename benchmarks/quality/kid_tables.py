"""The real model's KID, for runs that have no converged image: those that add noise, or start short of pure noise."""

from collections.abc import Iterator
from dataclasses import replace

from tools.scoring import FEATURE_EXTRACTORS

from .context import BenchmarkContext
from .kid import KidScorer
from .results import Table
from .sampling import SamplingConfig

# The _gpu variant is the same solver as dpmpp_2m_sde, which would generate its noise on the CPU.
STOCHASTIC_CONFIGS = [SamplingConfig("euler_ancestral"), SamplingConfig("dpmpp_2m_sde_gpu")]
SHORT_START_CONFIG = SamplingConfig("dpmpp_2m", 16, "karras", start_sigma=7.0)
QUICK_CONFIG = SamplingConfig("euler_ancestral", 2)
COLUMNS = [column for name in FEATURE_EXTRACTORS for column in (name, "Minus off")]


def _create_rows(scorer: KidScorer, config_by_label: dict[str, SamplingConfig]) -> Iterator[list[str]]:
    off = scorer.score_config(config_by_label["Off"])
    for label, config in config_by_label.items():
        cells = [label]
        for name, kid in scorer.score_config(config).items():
            cells += [kid.format(), "" if label == "Off" else (kid - off[name]).format()]
        yield cells


def generate_tables(context: BenchmarkContext) -> Iterator[Table]:
    scorer = KidScorer(context)
    title = f"KID from {scorer.sample_count:,} samples to {scorer.reference_count:,} real images. Lower is better."
    rows = []
    for config in [QUICK_CONFIG] if context.quick else STOCHASTIC_CONFIGS:
        configs = {"Off": config, "`auto`": config.with_tag()}
        if context.has_controls and config.sampler == "euler_ancestral":
            configs["Off, twice the steps"] = replace(config, steps=2 * config.steps)
        rows += [[config.sampler.removesuffix("_gpu"), *row] for row in _create_rows(scorer, configs)]
    yield Table("kid", title, ["Sampler", "Setting", *COLUMNS], rows)

    if not context.quick:
        config = SHORT_START_CONFIG
        configs = {"Off": config, "`auto`": config.with_tag(), "`paper`": config.with_tag(mode="paper")}
        if context.has_controls:
            configs["Off, from pure noise"] = replace(config, start_sigma=None)
        yield Table("short-start", title, ["Setting", *COLUMNS], list(_create_rows(scorer, configs)))
