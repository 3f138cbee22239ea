"""The label by which a TAG Sweep tells a TAG Sheet which tile is off."""


class OffLabel(str):
    """A STRING whose type marks its tile as off. A node that edits it returns a plain `str`."""
