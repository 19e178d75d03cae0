from ._compare.result import Comparison as Comparison
from ._compare.workflows import compare as compare
from ._compare.workflows import discover as discover
from ._enrich import enrich as enrich
from ._regions import regions as regions
from ._select import select as select
