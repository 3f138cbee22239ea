"""Speed and quality measurements. Not part of the shipped pack."""
