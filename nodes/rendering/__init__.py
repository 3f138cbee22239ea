"""The images that nodes render with Pillow, as ComfyUI IMAGE tensors."""
