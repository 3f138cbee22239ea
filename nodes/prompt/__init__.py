"""Reads a prompt: its links, and the numbers that are typed into it. Only `graph` imports ComfyUI."""
