"""A bound on the tasks that are submitted before their results are used."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

Task = TypeVar("Task")


def submitted_ahead(tasks: Iterable[Task], ahead: int) -> Iterator[Task]:
    """`tasks` submits each as it is drawn. They come back in order, and at most `ahead` are out at a time."""
    running = deque[Task]()
    for task in tasks:
        running.append(task)
        if len(running) >= ahead:
            yield running.popleft()
    while running:
        yield running.popleft()
