# methbridge with R and rpy2 from conda-forge, without root. In this folder:
#   conda env create -f environment.yml && conda activate methbridge && methbridge r doctor
name: methbridge
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - r-base>=4.4
  - rpy2>=3.6.6
  - r-biocmanager
  - r-remotes
  - r-glmnet
  - r-statmod
  - r-rpmm
  - r-varselrf
  # Bioconductor's packages import these, and building them would need the system's libraries.
  - r-curl
  - r-openssl
  - r-rcurl
  - r-xml
  - pip
  - pip:
      - .[r]
