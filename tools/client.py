"""Queues prompts through ComfyUI's HTTP API, and follows them on its websocket."""

import asyncio
import io
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import aiohttp
from PIL import Image

from .project import ToolError

API_PREFIX = "/api"  # Every supported ComfyUI serves it, and newer ones deprecate the routes without it.
REQUEST_TIMEOUT_SECONDS = 300
VIEW_PARAMETERS = ("filename", "subfolder", "type")

Prompt = dict[str, dict[str, Any]]
Event = dict[str, Any]
EventCallback = Callable[[Event], None]


def create_node(class_type: str, **inputs: Any) -> dict[str, Any]:
    return {"class_type": class_type, "inputs": inputs}


class ResponseError(ToolError):
    """An HTTP response with an error status."""

    def __init__(self, request: str, status: int, body: str) -> None:
        super().__init__(f"{request} returned {status}: {body}")
        self.status = status
        self.body = body


@dataclass
class FinishedJob:
    history: dict[str, Any]
    events: list[Event]

    def get_events(self, event_type: str) -> list[dict[str, Any]]:
        return [event["data"] for event in self.events if event["type"] == event_type]


@dataclass
class _Session:
    url: str
    http_session: aiohttp.ClientSession

    async def send_request(self, method: str, path: str, **options: Any) -> Any:
        async with self.http_session.request(method, self.url + path, **options) as response:
            if not response.ok:
                raise ResponseError(
                    f"{method} {response.url.path}", response.status, await response.text(errors="replace")
                )
            return await (response.json() if response.content_type == "application/json" else response.read())

    async def run_prompt(self, prompt: Prompt, on_event: EventCallback) -> FinishedJob:
        client_id = uuid.uuid4().hex
        events: list[Event] = []
        has_started = False
        # The heartbeat detects a connection that was dropped without being closed.
        async with self.http_session.ws_connect(
            f"{self.url}/ws", params={"clientId": client_id}, heartbeat=REQUEST_TIMEOUT_SECONDS, max_msg_size=0
        ) as websocket:
            queued = await self.send_request("POST", "/prompt", json={"prompt": prompt, "client_id": client_id})
            prompt_id = queued["prompt_id"]
            async for message in websocket:
                if message.type is not aiohttp.WSMsgType.TEXT:
                    continue
                events.append(event := message.json())
                on_event(event)
                if event["type"] == "execution_start" and event["data"]["prompt_id"] == prompt_id:
                    has_started = True
                elif event["type"] == "status" and not has_started:
                    # A waiting job that is removed from the queue gets no other event.
                    await self._check_not_removed(prompt_id)
                elif _is_final_event(event, prompt_id):
                    return FinishedJob(await self._fetch_history(prompt_id), events)
        raise ConnectionError(f"the websocket closed before job {prompt_id} ended")

    async def _check_not_removed(self, prompt_id: str) -> None:
        queue = await self.send_request("GET", "/queue")
        if all(entry[1] != prompt_id for entry in queue["queue_running"] + queue["queue_pending"]):
            await self._fetch_history(prompt_id)

    async def _fetch_history(self, prompt_id: str) -> dict[str, Any]:
        history = await self.send_request("GET", f"/history/{prompt_id}")
        if prompt_id not in history:
            raise ToolError(f"Job {prompt_id} was removed from the server's queue or history.")
        return history[prompt_id]


def _is_final_event(event: Event, prompt_id: str) -> bool:
    """Return whether `event` is the one that the server sends after writing the history of `prompt_id`."""
    if event["type"] != "executing":
        return False
    return event["data"]["node"] is None and event["data"].get("prompt_id") == prompt_id


class Client:
    def __init__(self, url: str) -> None:
        """`url` may end in a path prefix, as behind a reverse proxy."""
        self.url = url.rstrip("/").removesuffix(API_PREFIX)

    def send_request(self, method: str, path: str, **options: Any) -> Any:
        """Return the body of the response from API_PREFIX + `path`: parsed if it is JSON, and bytes otherwise."""
        return self._run_in_session(lambda session: session.send_request(method, path, **options))

    def download_file(self, file: dict[str, Any]) -> bytes:
        """Download `file`, an entry of a node's outputs."""
        return self.send_request("GET", "/view", params={name: file[name] for name in VIEW_PARAMETERS if name in file})

    def download_image(self, file: dict[str, Any]) -> Image.Image:
        return Image.open(io.BytesIO(self.download_file(file)))

    def run_prompt(self, prompt: Prompt, on_event: EventCallback = lambda _: None) -> FinishedJob:
        """Wait for `prompt` to end. Raise a ToolError if it is rejected, fails, or is removed from the queue."""
        finished = self._run_in_session(lambda session: session.run_prompt(prompt, on_event))
        for error in finished.get_events("execution_error"):
            raise ToolError(f"{error['node_type']} failed: {error['exception_message']}")
        return finished

    def _run_in_session(self, operation: Callable[[_Session], Awaitable[Any]]) -> Any:
        async def run_operation() -> Any:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_SECONDS)) as http_session:
                return await operation(_Session(self.url + API_PREFIX, http_session))

        try:
            return asyncio.run(run_operation())
        except TimeoutError as error:
            raise ConnectionError(f"the request timed out after {REQUEST_TIMEOUT_SECONDS} s") from error
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from error
