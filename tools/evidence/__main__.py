"""Samples the same seeds with TAG off and on, on a running server, and writes a table and a contact sheet."""

import argparse
import re
import sys
from pathlib import Path

from tqdm import tqdm

from ..client import Client
from ..images import ImageScan, read_image, scan_images
from ..project import OUTPUT, ToolError, run_command
from ..scoring import MIN_IMAGE_COUNT
from .jobs import JobResult, JobRunner
from .plan import Plan, create_plan
from .runs import LATEST_RUN, SHEET_NAME, TABLE_NAME, Run, create_run, find_run
from .scores import compute_scores, load_or_extract_features
from .sheet import save_contact_sheet
from .table import format_scores


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="dev.py evidence", description=__doc__)
    parser.add_argument("server", help="such as http://127.0.0.1:8188")
    parser.add_argument("workflow", type=Path, help="in the API format, with a TAG node")
    parser.add_argument("prompts", type=Path, nargs="?", help="one on each line; default: the workflow's own")
    parser.add_argument("--references", type=Path, help="a directory of real images to measure the distance from")
    parser.add_argument(
        "--setting",
        action="append",
        default=[],
        help="such as eta=1.2,mode=paper, or cfg=3 for TAG off at that cfg; repeatable; default: the workflow's own",
    )
    parser.add_argument("--seeds", type=int, default=4, help="for each prompt; default: 4")
    parser.add_argument("--prompt-node", help="the id of the text encoder or string node that takes the prompts")
    parser.add_argument("--output", type=Path, default=OUTPUT / "evidence", help="default: output/evidence")
    parser.add_argument(
        "--resume", type=int, nargs="?", const=LATEST_RUN, metavar="RUN", help="continue run RUN, or the latest run"
    )
    return parser.parse_intermixed_args()


def _normalize_url(address: str) -> str:
    """Add the default scheme, and drop the query and fragment that an address copied from a browser may have."""
    url = re.split("[?#]", address.strip())[0]
    return url if "://" in url else f"http://{url}"


def _scan_references(options: argparse.Namespace) -> ImageScan:
    references = scan_images(options.references, MIN_IMAGE_COUNT, options.output)
    print(references.format_counts())
    for path in tqdm(references.paths, "Checking the references", unit="image"):
        read_image(path)  # An unreadable file fails here, not after minutes of scoring.
    return references


def _run_jobs(client: Client, plan: Plan, run: Run) -> dict[str, list[JobResult]]:
    runner = JobRunner(client, run.directory / "jobs", plan.workflow, plan.server_fingerprint)
    results_by_label: dict[str, list[JobResult]] = {label: [] for label in plan.settings}
    for label, job in tqdm(plan.iterate_jobs(), "Sampling", plan.job_count, unit="job"):
        results_by_label[label].append(runner.load_or_run(job))
    print(f"Jobs: {runner.queued_count} sampled, {plan.job_count - runner.queued_count} reused.")
    return results_by_label


def _complete_run(client: Client, plan: Plan, run: Run, references: ImageScan | None) -> None:
    run.remove_stale_copies()
    cache_directory = run.output_directory / "feature-cache"
    reference_features = None
    if references:  # Before sampling, so that a failed model download is reported at once.
        reference_features = load_or_extract_features(references.paths, cache_directory, "Scoring the references")
    results_by_label = _run_jobs(client, plan, run)
    scores_by_label = {
        label: compute_scores(label, results, reference_features, cache_directory)
        for label, results in results_by_label.items()
    }
    table = format_scores(scores_by_label, references)
    (run.directory / TABLE_NAME).write_text(table, "utf-8")
    save_contact_sheet(results_by_label, run.directory / SHEET_NAME)
    run.copy_results()
    print(f"\n{table}\n{TABLE_NAME} and {SHEET_NAME} are in {run.directory.resolve()}")


def _collect_evidence(options: argparse.Namespace) -> None:
    client = Client(_normalize_url(options.server))
    resumed_run = None if options.resume is None else find_run(options.output, options.resume)
    plan = create_plan(client, options)
    for node_id, name in plan.text_inputs:
        print(f"The prompts replace `{name}` in node {node_id} ({plan.workflow.nodes[node_id]['class_type']}).")
    references = _scan_references(options) if options.references else None
    run = resumed_run or create_run(options.output)
    try:
        _complete_run(client, plan, run, references)
    except BaseException:
        print(f"Finished jobs are kept. To continue, run the command with --resume {run.number}", file=sys.stderr)
        raise


def main() -> None:
    options = _parse_arguments()
    try:
        _collect_evidence(options)
    except ConnectionError as error:
        raise ToolError(f"No response from a server at {options.server}: {error}.") from None
    except OSError as error:
        raise ToolError(f"Can't write to {options.output}: {error}.") from None


if __name__ == "__main__":
    run_command(main)
