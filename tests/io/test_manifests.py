"""Manifests with every column of the real files. The probes are made up."""

import zipfile

import pandas as pd
import pytest
from helpers import run

import methbridge as mb

PROBE = "IlmnID Name AddressA_ID AlleleA_ProbeSeq AddressB_ID AlleleB_ProbeSeq"
OLDER = f"""{PROBE} Infinium_Design_Type Next_Base Color_Channel Forward_Sequence Genome_Build CHR MAPINFO
    SourceSeq"""
GENES = """UCSC_RefGene_Name UCSC_RefGene_Accession UCSC_RefGene_Group UCSC_CpG_Islands_Name
    Relation_to_UCSC_CpG_Island"""
SNPS = "SNP_ID SNP_DISTANCE SNP_MinorAlleleFrequency"
COLUMNS = {
    "450k": f"""{OLDER} Chromosome_36 Coordinate_36 Strand Probe_SNPs Probe_SNPs_10 Random_Loci Methyl27_Loci
        {GENES} Phantom DMR Enhancer HMM_Island Regulatory_Feature_Name Regulatory_Feature_Group DHS""",
    "epic": f"""{OLDER} Strand {GENES} Phantom4_Enhancers Phantom5_Enhancers DMR 450k_Enhancer HMM_Island
        Regulatory_Feature_Name Regulatory_Feature_Group GencodeBasicV12_NAME GencodeBasicV12_Accession
        GencodeBasicV12_Group GencodeCompV12_NAME GencodeCompV12_Accession GencodeCompV12_Group
        DNase_Hypersensitivity_NAME DNase_Hypersensitivity_Evidence_Count OpenChromatin_NAME
        OpenChromatin_Evidence_Count TFBS_NAME TFBS_Evidence_Count Methyl27_Loci Methyl450_Loci Chromosome_36
        Coordinate_36 {SNPS} Random_Loci MFG_Change_Flagged CHR_hg38 Start_hg38 End_hg38 Strand_hg38""",
    "epicv2": f"""{PROBE} Next_Base Color_Channel col Probe_Type Strand_FR Strand_TB Strand_CO Infinium_Design
        Infinium_Design_Type CHR MAPINFO Species Genome_Build Source_Seq Forward_Sequence Top_Sequence Rep_Num
        {GENES} GencodeV41_Group GencodeV41_Name GencodeV41_Accession Phantom5_Enhancers HMM_Island
        Regulatory_Feature_Name Regulatory_Feature_Group 450k_Enhancer DMR DNase_Hypersensitivity_NAME
        Encode_CisReg_Site Encode_CisReg_Site_Evid OpenChromatin_NAME OpenChromatin_Evidence_Count
        Methyl450_Loci Methyl27_Loci EPICv1_Loci Manifest_probe_match {SNPS}""",
}


@pytest.mark.parametrize("array", COLUMNS)
def test_illuminas_layouts(array, tmp_path):
    is_v2, columns = array == "epicv2", COLUMNS[array].split()
    ids = [f"cg9000000{n}" for n in range(3)] + ["rs123"]
    cells = {
        "IlmnID": [
            name + suffix * is_v2 for name, suffix in zip(ids, ["_TC11", *["_BC21"] * 3], strict=True)
        ],
        "Name": ids,
        "AddressA_ID": ["0010600313", "0010600322", "0010600328", "0010600336"],
        "AddressB_ID": ["0010600345", "", "", ""],
        "AlleleA_ProbeSeq": "ACRT" * 12,
        "AlleleB_ProbeSeq": ["ACGT" * 12, "", "", ""],
        "Infinium_Design": [1, 2, 2, 2],
        "Infinium_Design_Type": ["I", "II", "II", "II"],
        "Color_Channel": ["Red", "", "", ""],
        "col": ["R", "", "", ""],
        "Probe_Type": ["cg", "cg", "cg", "rs"],
        "Forward_Sequence": "AC" * 30 + "[CG]" + "TG" * 30,
        "Genome_Build": "GRCh38" if is_v2 else "37",
        "CHR": ["chr19", "chrX", "chr7", "chr0"] if is_v2 else ["19", "X", "7", ""],
        "MAPINFO": ["37692358", "5000", "9000", "0" * is_v2],
        "UCSC_RefGene_Name": [";".join(["ZNF781"] * 30 + ["ZFP30"]), "AR;AR", "", ""],
        "UCSC_RefGene_Accession": [";".join(["NM_152605.4"] * 31), "NM_1;NM_2", "", ""],
        "UCSC_RefGene_Group": [
            ";".join(["TSS200"] * 30 + ["3UTR"]),
            "exon_1;5UTR" if is_v2 else "1stExon;Body",
            "",
            "",
        ],
        "UCSC_CpG_Islands_Name": ["chr19:37691892-37692426", "chrX:1-900", "", ""],
        "Relation_to_UCSC_CpG_Island": ["Island", "S_Shore", "", ""],
        "Encode_CisReg_Site": "EH38E3303729|DNase-only;EH38E3303729|Low-DNase",
        "OpenChromatin_Evidence_Count": "261;34;540;408;120;186;50;42;12;3;7",
        "Probe_SNPs_10": ["", "", "rs9", ""],
        "SNP_ID": ["rs7;rs8", "", "rs9;rs10", ""],
        "SNP_DISTANCE": ["1;30", "", "40;0", ""],
        "SNP_MinorAlleleFrequency": ["0.0002;0.4", "", "0.001;0.3", ""],
        "MFG_Change_Flagged": "FALSE",
    }
    heading = ["Illumina, Inc.", "[Heading]", "Descriptor File Name,x.bpm", "Loci Count ,4", "[Assay]"]
    controls = [
        "[Controls]",
        "43720395,BISULFITE CONVERSION II,Purple,BS Conversion II-1",
        "13792480,NEGATIVE,Red,Negative 1",
    ]
    padded = [
        [line + "," * (len(columns) - 1 - line.count(",")) for line in part] for part in (heading, controls)
    ]
    table = pd.DataFrame(cells).reindex(columns=columns).to_csv(index=False).splitlines()
    (path := tmp_path / "manifest.csv").write_bytes(
        "\r\n".join([*padded[0], *table, *padded[1], ""]).encode()
    )

    manifest = mb.io.read_annotation(path)
    sites = manifest.sites
    assert (list(sites.index), manifest.genome) == (cells["IlmnID"], "hg38" if is_v2 else "hg19")
    first = sites.iloc[0][["chrom", "pos", "gene", "design", "channel", "address_a", "address_b"]]
    assert first.tolist() == ["chr19", 37692358, "ZNF781;ZFP30", "I", "Red", 10600313, 10600345]
    assert sites["promoter"].dropna().tolist() == ["ZNF781", "AR"]
    assert sites["island"][:3].tolist() == ["Island", "S_Shore", "OpenSea"]
    assert sites["snp"].tolist() == [False, False, True, False]
    assert sites.iloc[3][["chrom", "pos"]].isna().all()
    assert manifest.controls["name"].tolist() == ["BS Conversion II-1", "Negative 1"]


def test_the_downloads_layout_with_its_masks_and_islands(cohort, tmp_path):
    """As its generator writes it: a row for each bead, and the controls among the probes."""
    masks = {
        "": None,
        "M_SNPcommon_1pt;M_SNPcommon_5pt": "SNP",
        "M_1baseSwitchSNPcommon_5pt": "SNP",
        "M_mapping;M_nonuniq": "cross-reactive",
        "M_nonuniq;M_2extBase_SNPcommon_5pt": "SNP; cross-reactive",
        "M_SNP_EAS_1pt;M_uncorr_titration": "minor mask",
    }
    ids = list(cohort.var_names[: len(masks)])
    lines = [
        "illumina_id,probe_id,type,probe_type,channel,address_a,address_b,start,end,chromosome,strand,mask_info,genes,cgi",
        *(f"{bead},{ids[0]},I,cg,Grn,90,91,99,101,16,+,,A;B,Shore;Island" for bead in (90, 91)),
        *(
            f"{n},{ids[n]},II,cg,,{n},,{n}99,{n + 1}01,16,-,{mask},A,OpenSea"
            for n, mask in enumerate(masks)
            if n
        ),
        "77,ctl_77_BISULFITE_CONVERSION_II,II,ctl,,77,,,,,*,M_mapping,,",
    ]
    with zipfile.ZipFile(path := tmp_path / "probe_infos.csv.zip", "w") as archive:
        archive.writestr("probe_infos.csv", "\n".join(lines))
    assert mb.io.read_annotation(path).controls["type"].tolist() == ["BISULFITE_CONVERSION_II"]
    adata = mb.read(mb.write(cohort, tmp_path / "c.h5ad"), annotation=path)
    markers = mb.tl.select(adata, method="ttest", case="case", control="control").loc[ids]
    assert markers["flag"].dropna().tolist() == list(masks.values())[1:]
    assert markers["set_aside"].tolist() == [False, True, True, True, True, False]
    assert markers.iloc[0][["pos", "island"]].tolist() == [100, "Island"]
    with pytest.raises(mb.InputError, match="Pass genes=.*downloads have no gene starts"):
        mb.pp.promoters(adata)


def test_what_the_downloads_lack_is_said_before_any_work(tmp_path):
    with pytest.raises(mb.InputError, match="to be had for hg38, not for hg19"):
        mb.io.read_annotation("msa", genome="hg19")
    (folder := tmp_path / "idats").mkdir()
    result = run("train", folder, "--promoters", "--case=a", "--control=b", "-o", tmp_path / "out")
    assert "--promoters needs to know where genes start" in result.output
