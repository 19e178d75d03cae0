"""What each kind of result folder may hold. A command claims these names before it starts."""

MODEL_FILE = "model.npz"
DISCOVERY_FILES = (
    "markers.csv",
    "run.json",
    "report.html",
    "markers.bed",
    "regions.csv",
    "enrichment.csv",
    "regions.bed",
    "markers.parquet",
)
ASSOCIATION_FILES = (*DISCOVERY_FILES, "design.csv", "characteristics.csv", "metal.tsv", "ewas_catalog.csv")
COMPARISON_FILES = (
    "summary.csv",
    "curves.csv",
    "scores.csv",
    "tests.csv",
    "planted.csv",
    "baselines.csv",
    "methods",
    "run.json",
    "report.html",
    "enrichment.csv",
)
META_FILES = ("markers.csv", "run.json", "report.html", "markers.bed", "leave_one_out.csv")
ASSAY_FILES = ("windows.csv", "windows.bed", "detection_limit.csv", "run.json", "report.html")
FRACTION_FILES = ("fractions.csv", "detection_limit.csv", "run.json", "report.html")
TRAINING_FILES = (
    MODEL_FILE,
    "evaluation.csv",
    "held_out.csv",
    "panel.csv",
    "panel_sizes.csv",
    "run.json",
    "report.html",
)
PREDICTION_FILES = ("predictions.csv", "evaluation.csv", "run.json", "report.html")
QC_FILES = ("cohort.h5ad", "cohort.zarr", "samples.csv", "removed.csv", "run.json", "qc.html")
