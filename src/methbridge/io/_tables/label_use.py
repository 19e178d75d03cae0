"""A table has no room for a cohort's state, so the use of labels is written into its first heading.

There it cannot be parted from the values, as it would be in a file beside them.
"""

from urllib.parse import parse_qs, urlencode

from methbridge.cohort.state import State

_FIELDS = ("labels_used_by", "columns_used")


def marked_heading(heading: str, state: State) -> str:
    """Such as `site?labels_used_by=filter_by_test`."""
    query = urlencode({name: getattr(state, name) for name in _FIELDS}, doseq=True)
    return f"{heading}?{query}" if query else heading


def split_heading(heading: str) -> tuple[str, State]:
    plain, _, query = heading.partition("?")
    fields = {name: values for name, values in parse_qs(query).items() if name in _FIELDS}
    return plain if fields else heading, State().adding(**fields)
