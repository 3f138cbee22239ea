"""What the tests share. Imported as `support`, because ComfyUI has a `tests` package of its own."""
