"""Downloads pretrained models into the Hugging Face client's own cache. Needs no ComfyUI."""

from huggingface_hub import snapshot_download

from .project import ToolError

CIFAR_MODEL = "google/ddpm-cifar10-32"


def download_model(repository: str) -> str:
    """Return the local directory with the configuration and safetensors weights of `repository`."""
    try:
        # A parallel worker's new connection overflows on a very large HF_HUB_ETAG_TIMEOUT.
        return snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"], max_workers=1)
    except Exception as error:
        raise ToolError(f"Downloading {repository} failed: {error}") from error
