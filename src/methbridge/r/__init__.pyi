from ._client import run as run
from ._client import shutdown as shutdown
from ._client import versions as versions
from ._values import Matrix as Matrix
