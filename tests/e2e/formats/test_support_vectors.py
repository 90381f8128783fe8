"""Support vector machines, against ONNX's reference evaluator."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support import check_results, node, refusal, save_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(9, 3)).astype(np.float32)
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def numbers(count):
    return RANDOM.normal(size=count).astype(np.float32).tolist()


def machine(folder, kind, outputs, **attributes):
    svm = node(kind, ["x"], outputs, domain="ai.onnx.ml", kernel_params=[0.4, 0.3, 2.0], **attributes)
    path = save_model(folder / "m.onnx", [svm], {"x": ["n", 3]}, outputs)
    model = onnx.load(path)
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    onnx.save(model, path)
    return path


def check(path, folder):
    check_results(path, folder, [X], ReferenceEvaluator(str(path)).run(None, {"x": X}))


@pytest.mark.parametrize("one_class", [0, 1])
@pytest.mark.parametrize("kernel", KERNELS)
def test_regressor(kernel, one_class, tmp_path):
    attributes = {"coefficients": numbers(5), "support_vectors": numbers(15), "rho": [0.1], "n_supports": 5}
    check(
        machine(tmp_path, "SVMRegressor", ["y"], kernel_type=kernel, one_class=one_class, **attributes),
        tmp_path,
    )


def classifier(counts):
    pairs = len(counts) * (len(counts) - 1) // 2
    return {
        "classlabels_ints": [10 + 3 * k for k in range(len(counts))],
        "vectors_per_class": counts,
        "support_vectors": numbers(3 * sum(counts)),
        "coefficients": numbers((len(counts) - 1) * sum(counts)),
        "rho": numbers(pairs),
        "kernel_type": "RBF",
    }


@pytest.mark.parametrize("counts", [[2, 1, 3], [2, 2, 1, 4]])
def test_classifier(counts, tmp_path):
    attributes = classifier(counts)
    path = machine(tmp_path, "SVMClassifier", ["label", "scores"], **attributes)
    check(path, tmp_path)
    # The reference couples probabilities wrongly. These solve Wu, Lin and Weng's equations exactly.
    labels, decisions = ReferenceEvaluator(str(path)).run(None, {"x": X})
    k = len(counts)
    slopes, offsets = numbers(decisions.shape[1]), numbers(decisions.shape[1])
    against = np.zeros((len(X), k, k))
    first, second = np.triu_indices(k, 1)
    against[:, first, second] = 1 / (1 + np.exp(decisions * slopes + offsets))
    against[:, second, first] = 1 - against[:, first, second]
    q = np.eye(k) * (against**2).sum(1)[:, None] - against * against.transpose(0, 2, 1)
    exact = np.linalg.solve(q + 1, np.ones(k))
    exact /= exact.sum(1, keepdims=True)
    machine(tmp_path, "SVMClassifier", ["label", "scores"], prob_a=slopes, prob_b=offsets, **attributes)
    # The iteration stops at a residual of 0.005 / k.
    check_results(path, tmp_path, [X], [labels, np.float32(exact)], atol=0.005)


@pytest.mark.parametrize("name", ["rho", "coefficients", "support_vectors", "prob_b", "vectors_per_class"])
def test_lists_that_do_not_fit_are_refused(name, tmp_path):
    attributes = {**classifier([2, 1, 3]), "prob_a": numbers(3), "prob_b": numbers(3)}
    attributes[name] = attributes[name][:-1]
    assert "SVMClassifier" in refusal("inspect", machine(tmp_path, "SVMClassifier", ["y", "z"], **attributes))
