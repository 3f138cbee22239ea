"""The prompt adherence table."""

from collections.abc import Iterator
from dataclasses import replace

from . import layout
from .context import FIRST_SEED, BenchmarkContext
from .results import Table

SAMPLE_MULTIPLE = 2
QUICK_SAMPLE_COUNT = 4


def _create_rows(case_label: str, case: layout.LayoutCase, sample_count: int) -> Iterator[list[str]]:
    off = case.config
    configs = {
        "Off": off,
        "`auto`": off.with_tag(),
        "`balanced`": off.with_tag(mode="balanced"),
        "TAG CFG Model Patch": off.with_patch("TAGCFGModelPatch"),
        "Off, at cfg 1": replace(off, cfg=1.0),
    }
    rates = {
        label: layout.measure_adherence(case.model, config, FIRST_SEED, sample_count)
        for label, config in configs.items()
    }
    for label, rate in rates.items():
        difference = "" if label == "Off" else (rate - rates["Off"]).format(1, 100)
        yield [f"{case_label}, cfg {off.cfg:g}", label, rate.format(1, 100), difference]


def generate_tables(context: BenchmarkContext) -> Iterator[Table]:
    sample_count = QUICK_SAMPLE_COUNT if context.quick else SAMPLE_MULTIPLE * context.sample_count
    rows = [row for label, case in layout.CASES.items() for row in _create_rows(label, case, sample_count)]
    columns = ["Model", "Setting", "Images with the prompt's layout, %", "Difference from off, points"]
    yield Table("prompt-adherence", "How often the prompt is followed. Higher is better.", columns, rows)
