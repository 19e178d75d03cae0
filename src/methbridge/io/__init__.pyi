from ._annotation import read_annotation as read_annotation
from ._fetch import fetch as fetch
from ._genes import read_genes as read_genes
from ._read import read as read
from ._site_list import read_site_list as read_site_list
from ._write import output_names as output_names
from ._write import write as write
