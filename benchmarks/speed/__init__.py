"""Time and memory of the pack, beside the paper's implementation."""
