"""Result folders: the marker table, the record of the run and the HTML report."""

from methbridge.report._discovery import DISCOVERY_FILES, write_discovery

__all__ = ["DISCOVERY_FILES", "write_discovery"]
