"""What a cohort's values measure: which modification of cytosine, in which sequence context."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import KEY

CPG = "CG"
# Each context with those that it takes in.
CONTEXTS = {CPG: (CPG,), "CHG": ("CHG",), "CHH": ("CHH",), "CH": ("CH", "CHG", "CHH")}
MODIFICATIONS = ("5mC", "5hmC")


class Cytosines(NamedTuple):
    """The fields are also keys of `uns["methbridge"]`. A cohort without them has the defaults."""

    context: str = CPG
    modification: str = "5mC"

    @classmethod
    def named(cls, context: str, modification: str) -> Self:
        """From a user's options, in any letter case."""
        context = CPG if str(context).upper() == "CPG" else context
        return cls(
            _one_of(CONTEXTS, context, "context"), _one_of(MODIFICATIONS, modification, "modification")
        )

    @classmethod
    def of(cls, adata: AnnData) -> Self:
        info = adata.uns.get(KEY, {})
        return cls(**{name: str(info[name]) for name in cls._fields if name in info})

    def __str__(self) -> str:
        return f"{self.modification} in {self.context}"


def _one_of(known: Iterable[str], given: str, noun: str) -> str:
    if found := [name for name in known if name.lower() == str(given).lower()]:
        return found[0]
    raise InputError(f"Unknown {noun} {given!r}; choose from {', '.join(known)}.")


def same_cytosines(claims: Mapping[str, Cytosines]) -> Cytosines:
    """What all the sources measure. Values of different kinds cannot be compared."""
    if len(kinds := set(claims.values())) > 1:
        said = "; ".join(f"{source} has {claim}" for source, claim in claims.items())
        raise InputError(f"These measure different things: {said}.")
    return kinds.pop()
