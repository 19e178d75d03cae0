"""Downloads through pooch, which show progress and appear whole or not at all."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from methbridge._runtime.errors import DownloadError
from methbridge._runtime.progress import progress
from methbridge._runtime.staging import staged

_TIMEOUT = 60


def download(url: str, path: Path) -> None:
    import pooch
    import requests

    downloader = _copy if urlsplit(url).scheme == "file" else _over_http
    try:
        with staged(path.parent) as stage:
            # Unlike `retrieve`, a Pooch does not tell the user to write down a new file's hash.
            files = pooch.Pooch(stage, "", {path.name: None}, {path.name: url})
            with _silent(pooch.get_logger()):
                files.fetch(path.name, downloader=downloader)
    except requests.exceptions.ChunkedEncodingError:
        raise DownloadError(f"The download of {url} broke off.") from None
    except requests.HTTPError as error:
        raise DownloadError(f"Cannot download {url}: {getattr(error.response, 'reason', error)}.") from None
    except (requests.RequestException, FileNotFoundError) as error:
        raise DownloadError(f"Cannot download {url}: {error}.") from None


@contextmanager
def _silent(logger: logging.Logger) -> Iterator[None]:
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _over_http(url: str, output: str, files: Any) -> None:
    import pooch

    with ExitStack() as stack:
        bar = _Bar(stack, f"Downloading {url.rstrip('/').rpartition('/')[2]}")
        # A server that packed a `.gz` file once more would have it arrive unpacked.
        headers = {"Accept-Encoding": "identity"}
        pooch.HTTPDownloader(progressbar=bar, chunk_size=2**20, timeout=_TIMEOUT, headers=headers)(
            url, output, files
        )


def _copy(url: str, output: str, files: Any) -> None:
    """For a mirror that is a folder."""
    shutil.copyfile(url2pathname(urlsplit(url).path), output)


class _Bar:
    """Our progress bar, with the part of tqdm's interface that pooch uses."""

    def __init__(self, stack: ExitStack, doing: str) -> None:
        self._stack, self._doing, self.total = stack, doing, 0

    @cached_property
    def update(self) -> Callable[[float], None]:
        return self._stack.enter_context(progress(self._doing, self.total or None))

    def reset(self) -> None:
        """The bar goes when the download ends, so there is nothing to set right."""

    close = reset
