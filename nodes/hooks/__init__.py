"""Where the rules attach to a ComfyUI run."""
