"""TAG Sweep, TAG Sheet and TAG Inspect under ComfyUI's executor, which zips lists and caches nodes."""

import numpy as np
import pytest
import torch

from comfyui_tag.nodes.rendering.sheet import render_sheet
from tools.client import create_node
from tools.project import ToolError

LABELS = ["off", "eta 1.2, paper", "eta 1.4, paper"]


def create_sampler(**inputs):
    settings = {"seed": 1, "steps": 4, "cfg": 3, "sampler_name": "euler", "scheduler": "simple", "denoise": 1}
    links = {"model": ["sweep", 0], "positive": ["model", 1], "negative": ["model", 2], "latent_image": ["latent", 0]}
    return create_node("KSampler", **settings | links | inputs)


def create_sweep(**inputs):
    return create_node("TAGSweep", **{"model": ["model", 0], "rule": "step rule, paper", "values": "1.2 1.4"} | inputs)


def create_prompt(**nodes):
    return {
        "model": create_node("ListTestModel"),
        "latent": create_node("EmptyLatentImage", width=64, height=64, batch_size=2),
        "sweep": create_sweep(),
        "sampler": create_sampler(),
        "decode": create_node("ListTestDecode", latent=["sampler", 0]),
        "sheet": create_node("TAGSheet", images=["decode", 0], labels=["sweep", 1]),
        "show": create_node("PreviewImage", images=["sheet", 0]),
    } | nodes


def create_two_stage_prompt(second_inputs, **nodes):
    second_sampler = create_sampler(**{"latent_image": ["sampler", 0], "denoise": 0.9} | second_inputs)
    decode = create_node("ListTestDecode", latent=["second_sampler", 0])
    return create_prompt(second_sampler=second_sampler, decode=decode, **nodes)


def render_output(server, prompt, link):
    """Return all images of `link` as 8-bit levels, with no other output node in the prompt."""
    job = server.run_prompt(prompt | {"show": create_node("PreviewImage", images=link)})
    assert job.history["status"]["status_str"] == "success"
    files = job.history["outputs"]["show"]["images"]
    return torch.from_numpy(np.stack([np.array(server.download_image(file)) for file in files]))


def render_single_runs(server, prompt):
    """Return the result for each of LABELS, with a TAG Model Patch in the Sweep's position."""
    results = []
    for eta in (1, 1.2, 1.4):
        patch = create_node("TAGModelPatch", model=["model", 0], eta=eta, radial=1, mode="paper")
        results.append(render_output(server, prompt | {"sweep": patch}, ["decode", 0]) / 255)
    return results


def assert_sheet_equals(server, prompt, images, labels, **options):
    expected = (render_sheet(images, labels, **options) * 255).byte()
    assert torch.equal(render_output(server, prompt, ["sheet", 0]), expected)


def assert_fails_before_sampling(server, prompt, message):
    events = []
    with pytest.raises(ToolError, match=message):
        server.run_prompt(prompt, events.append)
    assert "sampler" not in [event["data"]["node"] for event in events if event["type"] == "executing"]


def assert_sheet_fails(server, prompt, message):
    with pytest.raises(ToolError, match=f"TAGSheet failed: TAGSheet: {message}"):
        server.run_prompt(prompt)


@pytest.fixture(scope="module")
def single_runs(server):
    return render_single_runs(server, create_prompt())


def create_list_prompt(input_name, item_count):
    """Return the prompt of `single_runs`, with a list at one input of the sampler. Only its first item is the same."""
    list_node, output_index = {
        "positive": (create_node("PromptList", count=item_count), 0),
        "latent_image": (create_node("RebatchLatents", latents=["latent", 0], batch_size=2 // item_count), 0),
        "seed": (create_node("NumberList", text=" ".join(["1", "2"][:item_count])), 0),
        "cfg": (create_node("NumberList", text=" ".join(["3", "7"][:item_count])), 1),
    }[input_name]
    return create_prompt(list=list_node, sampler=create_sampler(**{input_name: ["list", output_index]}))


@pytest.mark.parametrize("input_name", ["positive", "latent_image", "seed", "cfg"])
def test_list_is_accepted_with_one_item_and_rejected_with_two(server, single_runs, input_name):
    assert_sheet_equals(server, create_list_prompt(input_name, 1), single_runs, LABELS, off_indices=[0])
    message = rf"input {input_name} of KSampler #sampler is a list from \w+ #list"
    for _ in ("sampled", "cached"):
        assert_sheet_fails(server, create_list_prompt(input_name, 2), message)


def test_single_item_list_keeps_the_results_cached(server):
    server.run_prompt(create_list_prompt("seed", 1))
    (cached,) = server.run_prompt(create_list_prompt("seed", 1)).get_events("execution_cached")
    assert {"sweep", "sampler", "sheet"} <= set(cached["nodes"])


@pytest.mark.parametrize(("seeds", "cfgs", "input_name"), [("1 2 3", "3", "seed"), ("1", "3 4 5 6", "cfg")])
def test_each_of_several_lists_is_checked(server, seeds, cfgs, input_name):
    prompt = create_prompt(
        seeds=create_node("NumberList", text=seeds),
        cfgs=create_node("NumberList", text=cfgs),
        sampler=create_sampler(seed=["seeds", 0], cfg=["cfgs", 1]),
    )
    assert_sheet_fails(server, prompt, f"input {input_name} of KSampler #sampler")


def test_list_file_that_grows_is_rejected(server, tmp_path):
    path = tmp_path / "seeds.txt"
    prompt = create_prompt(list=create_node("FileNumberList", text=str(path)), sampler=create_sampler(seed=["list", 0]))
    path.write_text("1")
    server.run_prompt(prompt)
    path.write_text("1 2")
    assert_sheet_fails(server, prompt, "input seed of KSampler #sampler is a list from FileNumberList")


@pytest.mark.parametrize(
    ("second_inputs", "list_node", "message"),
    [
        (
            {"latent_image": ["list", 0]},
            create_node("RebatchLatents", latents=["sampler", 0], batch_size=1),
            "input latent_image of KSampler #second_sampler is a list from RebatchLatents #list",
        ),
        ({"model": ["list", 0]}, create_sweep(values="1.1 1.3"), "Use one TAG Sweep, with second_model"),
        ({"model": ["list", 0]}, create_sweep(model=["sweep", 0]), "Use one TAG Sweep, with second_model"),
    ],
    ids=["rebatched results", "different Sweep", "chained Sweep"],
)
def test_conflict_that_the_prompt_shows_is_rejected_before_sampling(server, second_inputs, list_node, message):
    server.run_prompt(create_prompt())  # This caches the Sweep, whose own inputs don't change.
    prompt = create_two_stage_prompt(second_inputs, list=list_node, sampler=create_sampler(seed=5))
    assert_fails_before_sampling(server, prompt, f"TAGSweep: .*{message}")


def test_list_at_a_stage_without_the_sweep_is_rejected(server):
    second_inputs = {"model": ["model", 0], "seed": ["list", 0]}
    prompt = create_two_stage_prompt(second_inputs, list=create_node("NumberList", text="1 2"))
    assert_sheet_fails(server, prompt, "input seed of KSampler #second_sampler is a list from NumberList #list")


def test_list_in_another_branch_is_ignored(server, single_runs):
    prompt = create_prompt(
        list=create_node("NumberList", text="1 2"),
        other_sampler=create_sampler(seed=["list", 0]),
        other_output=create_node("PreviewAny", source=["other_sampler", 0]),
    )
    assert_sheet_equals(server, prompt, single_runs, LABELS, off_indices=[0])


def test_two_stages_may_share_a_sweep_or_have_equal_sweeps(server):
    shared = create_two_stage_prompt({})
    expected_images = render_single_runs(server, shared)
    for prompt in (shared, create_two_stage_prompt({"model": ["other", 0]}, other=create_sweep())):
        assert_sheet_equals(server, prompt, expected_images, LABELS, off_indices=[0])


def test_list_that_never_runs_is_ignored(server, single_runs):
    prompt = create_prompt(
        list=create_node("NumberList", text="1 2"),
        switch=create_node("LazyNumberSwitch", selected="first", first=1, second=["list", 0]),
        sampler=create_sampler(seed=["switch", 0]),
        unused_sampler=create_sampler(seed=["list", 0]),
    )
    assert_sheet_equals(server, prompt, single_runs, LABELS, off_indices=[0])
    prompt["switch"]["inputs"]["selected"] = "second"
    assert_sheet_fails(server, prompt, "input seed of KSampler #sampler is a list from NumberList")


def test_list_of_models_into_the_sweep_gives_each_model_its_own_off(server):
    expected_images = []
    for multiplier in (0, 1):
        rescale = create_node("RescaleCFG", model=["sweep", 0], multiplier=multiplier)
        single_prompt = create_prompt(rescale=rescale, sampler=create_sampler(model=["rescale", 0]))
        expected_images += render_single_runs(server, single_prompt)
    prompt = create_prompt(
        list=create_node("NumberList", text="0 1"),
        rescale=create_node("RescaleCFG", model=["model", 0], multiplier=["list", 1]),
        sweep=create_sweep(model=["rescale", 0]),
        seeds=create_node("NumberList", text="1"),
        sampler=create_sampler(seed=["seeds", 0]),
    )
    assert_sheet_equals(server, prompt, expected_images, LABELS * 2, off_indices=[0, 3])


def test_edited_labels_keep_the_comparison_with_off(server, single_runs):
    prompt = create_prompt(
        edit=create_node("StringConcatenate", string_a="off:", string_b=["sweep", 1], delimiter=" "),
        sheet=create_node("TAGSheet", images=["decode", 0], labels=["edit", 0]),
    )
    assert_sheet_equals(server, prompt, single_runs, [f"off: {label}" for label in LABELS], off_indices=[0])


@pytest.mark.parametrize("labels", [["sweep", 1], ["edit", 0]], ids=["plain", "edited"])
@pytest.mark.parametrize(
    "sampler_inputs", [{"model": ["model", 0], "seed": ["list", 0]}, {"model": ["other", 0]}], ids=["seeds", "Sweep"]
)
def test_sweep_labels_on_other_images_are_rejected(server, labels, sampler_inputs):
    prompt = create_prompt(
        list=create_node("NumberList", text="1 2 3"),
        other=create_sweep(values="1.1 1.3"),
        sampler=create_sampler(**sampler_inputs),
        edit=create_node("StringConcatenate", string_a="TAG", string_b=["sweep", 1], delimiter=" "),
        sheet=create_node("TAGSheet", images=["decode", 0], labels=labels),
    )
    assert_sheet_fails(server, prompt, "labels come from a TAG Sweep, but images don't")


@pytest.mark.parametrize(("output_index", "part_name"), [(2, "radial"), (3, "tangential")])
def test_inspect_sheet_names_its_part_and_has_no_captions(server, output_index, part_name):
    inspect_links = {name: [name, 0] for name in ("noise", "guider", "sampler", "sigmas")}
    prompt = create_prompt(
        noise=create_node("RandomNoise", noise_seed=1),
        guider=create_node("BasicGuider", model=["model", 0], conditioning=["model", 1]),
        sampler=create_node("KSamplerSelect", sampler_name="euler"),
        sigmas=create_node("KarrasScheduler", steps=2, sigma_max=8, sigma_min=2, rho=1),
        inspect=create_node("TAGInspect", **inspect_links, latent_image=["latent", 0], steps="1 2"),
        decode=create_node("ListTestDecode", latent=["inspect", output_index]),
        sheet=create_node("TAGSheet", images=["decode", 0], labels=["inspect", 5]),
    )
    parts = (render_output(server, prompt, ["decode", 0]) / 255).split(2)
    labels = [f"{part_name}, step 1, sigma 8", f"{part_name}, step 2, sigma 2"]
    assert_sheet_equals(server, prompt, parts, labels, has_captions=False)
