"""SciPy and scikit-learn on tensors, against their own results on NumPy. Needs SCIPY_ARRAY_API=1 before any import."""

import numpy as np
import scipy.special
import sklearn
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import shadergrad as sg
from tests.support import assert_close, using

FEATURES, LABELS = make_classification(120, 8, n_informative=6, n_redundant=0, n_classes=3, random_state=0)
FEATURES = FEATURES.astype(np.float32)

# Each takes features and labels of either library.
ON_THE_DEVICE = {
    "softmax": lambda x, y: scipy.special.softmax(x * 20, axis=1),
    "logsumexp": lambda x, y: scipy.special.logsumexp(x * 50, axis=1),
    "weighted logsumexp": lambda x, y: scipy.special.logsumexp(x, b=abs(x), axis=0, keepdims=True),
    "StandardScaler": lambda x, y: StandardScaler().fit_transform(x),
}
WITH_DECOMPOSITIONS = {
    "PCA": lambda x, y: PCA(3, svd_solver="full").fit(x).transform(x),
    "PCA by covariance": lambda x, y: PCA(3, svd_solver="covariance_eigh").fit(x).transform(x),
    "PCA score": lambda x, y: PCA(3, svd_solver="full").fit(x).score_samples(x),
    "Ridge": lambda x, y: Ridge(solver="svd").fit(x, x[:, 0] * x[:, 1]).predict(x),
    "discriminant probabilities": lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
    "discriminant classes": lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict(x),
}


def check(backend):
    for name, client in (ON_THE_DEVICE | WITH_DECOMPOSITIONS).items():
        expected = client(FEATURES, LABELS)
        with using(backend, strict=name in ON_THE_DEVICE), sklearn.config_context(array_api_dispatch=True):
            x = sg.asarray(FEATURES)
            actual = client(x, sg.asarray(LABELS))
            assert isinstance(actual, sg.Tensor), name
            assert actual.device is x.device, name
            assert_close(actual, expected)
        print(name, "agrees")
