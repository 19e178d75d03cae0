from ._forest import RandomForest as RandomForest
