"""Sample quality on small models, through the real nodes and samplers."""
