"""Downloads pretrained models into the Hugging Face client's own cache. Needs no ComfyUI."""

from huggingface_hub import snapshot_download

from .project import ToolError

CIFAR_MODEL = "google/ddpm-cifar10-32"


def download_model(repository: str) -> str:
    """Return the local directory with the configuration and safetensors weights of `repository`."""
    try:
        return snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"])
    except Exception as error:
        raise ToolError(f"Downloading {repository} failed: {error}") from error
