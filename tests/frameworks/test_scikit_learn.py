"""What skl2onnx writes, against scikit-learn."""

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

from support import check_results

X = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
VALUES = X[:, 0] * X[:, 1] + X[:, 2]
PIPELINES = {
    "network": [SimpleImputer(), preprocessing.StandardScaler(), MLPClassifier((8,), max_iter=30)],
    "logistic": [preprocessing.MinMaxScaler(), PCA(3), linear_model.LogisticRegression()],
    "forest": [ensemble.RandomForestClassifier(5, max_depth=4, random_state=0)],
    "boosted": [ensemble.GradientBoostingClassifier(n_estimators=5)],
    "support_vectors": [svm.SVC(probability=True, random_state=0)],
    "polynomial_support_vectors": [svm.NuSVC(nu=0.2, kernel="poly", probability=True, random_state=0)],
    "support_vector_regressor": [preprocessing.StandardScaler(), svm.SVR()],
    "network_regressor": [preprocessing.RobustScaler(), MLPRegressor(hidden_layer_sizes=(8,), max_iter=30)],
    "ridge_regressor": [preprocessing.PolynomialFeatures(), preprocessing.Normalizer(), linear_model.Ridge()],
    "boosted_regressor": [ensemble.GradientBoostingRegressor(n_estimators=5)],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]], ids=["two_classes", "three_classes"])
@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline(name, edges, tmp_path):
    regresses = name.endswith("regressor")
    pipeline = make_pipeline(*PIPELINES[name]).fit(
        X[:100], (VALUES if regresses else np.digitize(VALUES, edges) * 3)[:100]
    )
    (tmp_path / "model.onnx").write_bytes(to_onnx(pipeline, X[:1]).SerializeToString())
    predicted = pipeline.predict(X[100:])
    expected = (
        [np.float32(predicted[:, None])]
        if regresses
        else [predicted, np.float32(pipeline.predict_proba(X[100:]))]
    )
    check_results(tmp_path / "model.onnx", tmp_path, [X[100:]], expected)


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5], [-1, 0, 1]])
def test_support_vector_decisions(edges, shape, tmp_path):
    machine = svm.SVC(decision_function_shape=shape).fit(X[:100], np.digitize(VALUES, edges)[:100])
    model = to_onnx(machine, X[:1], options={"zipmap": False}).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(model)
    expected = onnxruntime.InferenceSession(model).run(None, {"X": X[100:]})
    check_results(tmp_path / "model.onnx", tmp_path, [X[100:]], expected)
