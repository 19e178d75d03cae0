"""A small simulated methylation array, as the files that a scanner and a lab would hand over."""

import struct
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

_SITES, _SNPS = 36_000, 60
_CONTROLS = {"NEGATIVE": 200, "NORM_A": 20, "NORM_T": 20, "NORM_C": 20, "NORM_G": 20}


def write_arrays(folder: str | Path, *, n_pairs: int = 6, seed: int = 0) -> list[Path]:
    """Write IDATs of tumour and normal pairs with their sheet, and return the array's annotation files.

    The array has 36,000 CpGs of both designs. Two faults are planted for the quality checks to find: the last
    sample is dim, and the sheet states the wrong sex for the first subject.
    """
    folder, rng = Path(folder).expanduser(), np.random.default_rng(seed)
    folder.mkdir(parents=True)
    sites = _manifest(rng)
    types = np.repeat(list(_CONTROLS), list(_CONTROLS.values()))
    controls = pd.DataFrame({"address": 90_000 + np.arange(len(types)), "type": types})
    level = rng.choice([-3.0, 0, 2.6], len(sites), p=[0.4, 0.2, 0.4]) + rng.normal(0, 0.5, len(sites))
    on_x, on_y = (sites["chrom"].eq(name).to_numpy() for name in ("chrX", "chrY"))
    rows = list[tuple[object, ...]]()
    for subject in range(n_pairs):
        is_male, genotype = subject % 2 == 0, rng.choice([0.04, 0.5, 0.96], _SNPS)
        for condition in ("normal", "tumor"):
            shift = 1.5 * (condition == "tumor") * (np.arange(len(sites)) % 300 < 6)
            betas = expit(
                np.where(on_x & (not is_male), level / 4, level) + shift + rng.normal(0, 0.3, len(sites))
            )
            betas[-_SNPS:] = genotype
            is_dim = len(rows) == 2 * n_pairs - 1
            totals = rng.lognormal(5.3 if is_dim else 8.6, 0.5, len(sites)) * np.where(
                on_y, is_male + 0.02, 1
            )
            position = f"R{subject + 1:02}C0{1 + (condition == 'tumor')}"
            _scan(folder / f"200000000001_{position}", sites, controls, betas, totals, rng)
            sex = "male" if is_male and subject else "female"
            rows.append(
                (f"{condition}{subject + 1}", 200000000001, position, condition, f"p{subject + 1}", sex)
            )
    columns = ["Sample_Name", "Sentrix_ID", "Sentrix_Position", "condition", "subject", "sex"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "sheet.csv", index=False)
    sites.to_csv(folder / "manifest.tsv", sep="\t", index_label="probe_id")
    controls.assign(name=controls["type"] + controls.index.astype(str)).to_csv(
        folder / "controls.tsv", sep="\t", index=False
    )
    return [folder / "manifest.tsv", folder / "controls.tsv"]


def _manifest(rng: np.random.Generator) -> pd.DataFrame:
    number = np.arange(_SITES + _SNPS)
    is_one = rng.random(len(number)) < 0.3
    chrom = np.select([number < 300, number < 340], ["chrX", "chrY"], [f"chr{1 + n // 1700}" for n in number])
    columns = {
        "chrom": chrom,
        "pos": np.cumsum(np.where(number % 6, rng.integers(10, 200, len(number)), 20_000)),
        "gene": [f"G{n // 6}" for n in number],
        "design": np.where(is_one, "I", "II"),
        "channel": np.where(is_one, rng.choice(["Grn", "Red"], len(number)), ""),
        "address_a": 10_000 + number,
        "address_b": pd.Series(50_000 + number, dtype="Int64").where(is_one).array,
    }
    return pd.DataFrame(columns, [f"cg{n:08}" if n < _SITES else f"rs{n}" for n in number])


def _scan(
    stem: Path,
    sites: pd.DataFrame,
    controls: pd.DataFrame,
    betas: np.ndarray,
    totals: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Type II probes get a narrower range, the red dye is brighter, and every bead has background."""
    is_one, is_red = (sites["design"] == "I").to_numpy(), (sites["channel"] == "Red").to_numpy()
    meth = totals * np.where(is_one, betas, 0.06 + 0.84 * betas)
    unmeth = totals - meth
    green = [np.where(is_one, unmeth * ~is_red, meth), (meth * ~is_red)[is_one]]
    red = [unmeth * (is_red | ~is_one), (meth * is_red)[is_one]]
    addresses = np.concatenate([sites["address_a"], sites["address_b"].dropna(), controls["address"]])
    for colour, signals, bright, gain in (("Grn", green, "NORM_[CG]", 1), ("Red", red, "NORM_[AT]", 1.3)):
        light = gain * np.concatenate([*signals, 4000 * controls["type"].str.fullmatch(bright)])
        means = (light + rng.normal(200, 50, len(light))).clip(1, 65535)
        write_idat(Path(f"{stem}_{colour}.idat"), addresses, means)


def write_idat(path: Path, addresses: ArrayLike, means: ArrayLike) -> None:
    """Version 3, with the fields that illuminaio insists on."""
    size = np.size(addresses)
    fields = {
        1000: struct.pack("<i", size),
        102: np.asarray(addresses, "<i4").tobytes(),
        103: np.full(size, 9, "<u2").tobytes(),
        104: np.asarray(means, "<u2").tobytes(),
        107: np.full(size, 12, "u1").tobytes(),
        **dict.fromkeys((200, 300, 400), struct.pack("<i", 0)),
        **dict.fromkeys(range(401, 410), b"\x01x"),
    }
    offsets = 16 + 10 * len(fields) + np.cumsum([0, *map(len, fields.values())])
    table = b"".join(struct.pack("<Hq", code, offset) for code, offset in zip(fields, offsets, strict=False))
    path.write_bytes(b"IDAT" + struct.pack("<qi", 3, len(fields)) + table + b"".join(fields.values()))
