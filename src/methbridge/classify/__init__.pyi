from ._base import Classifier as Classifier
from ._forest import RandomForest as RandomForest
from ._kernel import SVM as SVM
from ._kernel import LogisticRegression as LogisticRegression
from ._mlp.estimators import MLPClassifier as MLPClassifier
from ._mlp.estimators import MLPSearch as MLPSearch
from ._registry import CLASSIFIERS as CLASSIFIERS
from ._registry import make_classifier as make_classifier
