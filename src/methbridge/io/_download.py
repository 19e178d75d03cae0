"""Downloads that show progress, and appear whole or not at all."""

import http.client
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from methbridge.core.errors import DownloadError
from methbridge.core.output import staged
from methbridge.core.progress import progress

_TIMEOUT = 60


@contextmanager
def opened(url: str) -> Iterator[Any]:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
            yield response
    except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
        raise DownloadError(f"Cannot download {url}: {getattr(error, 'reason', None) or error}.") from None


def download(url: str, path: Path) -> None:
    with staged(path.parent) as stage, opened(url) as response, (stage / path.name).open("wb") as file:
        size = int(response.headers.get("Content-Length") or 0)
        with progress(f"Downloading {path.name}", size or None) as advance:
            while chunk := response.read(2**20):
                advance(file.write(chunk))
        if file.tell() < size:
            raise DownloadError(f"The download of {url} broke off after {file.tell():,} of {size:,} bytes.")
