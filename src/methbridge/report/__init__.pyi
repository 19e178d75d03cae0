from ._comparison import COMPARISON_FILES as COMPARISON_FILES
from ._comparison import write_comparison as write_comparison
from ._discovery import DISCOVERY_FILES as DISCOVERY_FILES
from ._discovery import write_discovery as write_discovery
from ._quality import QC_FILES as QC_FILES
from ._quality import write_qc as write_qc
