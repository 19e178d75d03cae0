# R, rpy2 and a compiler from conda-forge, without root. From this folder:
#   conda env create -f environment.yml && conda activate methbridge && pip install ".[r]"
name: methbridge
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - r-base>=4.4
  - rpy2>=3.6
  - r-biocmanager
  - r-glmnet
  - r-statmod
