"""The tools' API client, against a real server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import pytest

from tools.client import Client, ResponseError, create_node
from tools.project import ToolError

TIMEOUT_SECONDS = 30
IMAGE_PROMPT = {
    "image": create_node("EmptyImage", width=8, height=4, batch_size=1, color=0x102030),
    "preview": create_node("PreviewImage", images=["image", 0]),
}
BLOCKING_PROMPT = {
    "latent": create_node("EmptyLatentImage", width=64, height=64, batch_size=1),
    "block": create_node("UntilCancelled", latent=["latent", 0]),
    "preview": create_node("PreviewAny", source=["block", 0]),
}


def test_url_with_path_prefix_and_output_entry_with_nested_fields(server):
    client = Client(f"{server.url}/api/")
    (file,) = client.run_prompt(IMAGE_PROMPT).history["outputs"]["preview"]["images"]
    image = client.download_image(file | {"metadata": {"width": 8, "tags": ["temp"]}})
    assert (image.size, image.getpixel((0, 0))) == ((8, 4), (0x10, 0x20, 0x30))


def submit_prompt(executor, server, prompt, is_ready):
    """Run `prompt` in another thread, and return its future after an event for which `is_ready` holds."""
    ready = threading.Event()
    future = executor.submit(server.run_prompt, prompt, lambda event: is_ready(event) and ready.set())
    assert ready.wait(TIMEOUT_SECONDS)
    return future


def cancel_job(server, queue_name):
    """Cancel the only job in `queue_name`, through the newest route that the server has."""
    ((_, prompt_id, *_),) = server.send_request("GET", "/queue")[queue_name]
    try:
        server.send_request("POST", f"/jobs/{prompt_id}/cancel")
    except ResponseError as error:
        if error.status != HTTPStatus.METHOD_NOT_ALLOWED:
            raise
        path = "/interrupt" if queue_name == "queue_running" else "/queue"
        server.send_request("POST", path, json={"delete": [prompt_id]})


def test_waiting_job_fails_when_it_is_cancelled(server):
    def is_blocking(event):
        return event["type"] == "executing" and event["data"]["node"] == "block"

    def is_waiting(event):
        return event["type"] == "status" and event["data"]["status"]["exec_info"]["queue_remaining"] == 2

    executor = ThreadPoolExecutor()
    running_job = submit_prompt(executor, server, BLOCKING_PROMPT, is_blocking)
    try:
        waiting_job = submit_prompt(executor, server, IMAGE_PROMPT, is_waiting)
        cancel_job(server, "queue_pending")
        with pytest.raises(ToolError, match="was removed from the server's queue"):
            waiting_job.result(TIMEOUT_SECONDS)
    finally:
        cancel_job(server, "queue_running")
        executor.shutdown(wait=False)
    assert running_job.result(TIMEOUT_SECONDS).get_events("execution_interrupted")
