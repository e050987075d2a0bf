"""Write onnx/testdata/learners.jsonl.gz: what scikit-learn, XGBoost and LightGBM export, run by ONNX Runtime.

It needs the packages of requirements-current.txt.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import xgboost
from onnx_fixture import TESTDATA, Case, against_runtime, case, write
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_extraction,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

warnings.simplefilter("ignore")
np.random.seed(0)  # which scikit-learn draws from
rng = np.random.default_rng(0)
X, NEW = (rng.normal(size=(rows, 4)).round(2).astype("f") for rows in (60, 9))
VALUE = X @ [1, -1, 0.5, 0] + rng.normal(size=60) / 2
TARGETS = {
    "binary": np.where(VALUE > 0, 7, 3),
    "multi": np.array(["low", "mid", "élevé"])[np.digitize(VALUE, [-0.7, 0.7])],
    "value": VALUE,
    "values": np.stack([VALUE, X[:, 3]], 1),
    "none": None,
}
FEW = {"n_estimators": 3, "max_depth": 3}


def with_gaps(x: Any) -> Any:
    return np.where(rng.random(x.shape) < 0.2, np.nan, x).astype(x.dtype)


def batches(name: str, model: Any, new: Any, **tolerances: float) -> Case:
    for each in model.graph.node:
        each.name = ""
    port = model.graph.input[0].name
    return against_runtime(name, model, {port: new}, {port: new[:1]}, **tolerances)


def estimators() -> Iterator[Case]:
    """Each line has an estimator, the targets that it is fitted to, and other ways to try it."""
    both = "binary multi"
    for model, uses in [
        (linear_model.LogisticRegression(), both + " float64"),
        (linear_model.RidgeClassifier(), both),
        (linear_model.SGDClassifier(loss="modified_huber"), "multi"),
        (linear_model.Ridge(), "value values float64"),
        (svm.LinearSVC(), both),
        (svm.SVC(probability=True), both),
        (svm.SVC(kernel="poly", coef0=1), both),
        (svm.NuSVC(kernel="sigmoid"), "binary"),
        (svm.SVR(kernel="linear"), "value"),
        (svm.OneClassSVM(), "none"),
        (tree.DecisionTreeClassifier(max_depth=4), both + " gaps"),
        (ensemble.RandomForestClassifier(**FEW), both + " float64"),
        (ensemble.RandomForestRegressor(**FEW), "value values"),
        (ensemble.GradientBoostingClassifier(**FEW), both),
        (ensemble.GradientBoostingRegressor(**FEW), "value"),
        (
            ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=9),
            both + " gaps",
        ),
        (
            ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=9),
            "value gaps",
        ),
        (ensemble.AdaBoostClassifier(n_estimators=2), "multi"),
        (ensemble.IsolationForest(n_estimators=2, max_samples=8), "none"),
        (
            calibration.CalibratedClassifierCV(
                svm.LinearSVC(), cv=2, method="isotonic"
            ),
            "binary",
        ),
        (multiclass.OneVsRestClassifier(linear_model.LogisticRegression()), "multi"),
        (cluster.KMeans(3), "none float64"),
        (neighbors.KNeighborsClassifier(3, weights="distance"), "multi"),
        (neighbors.KNeighborsRegressor(3), "value"),
        (decomposition.PCA(2, whiten=True), "none"),
        (neural_network.MLPClassifier((3,), max_iter=20), both),
        (naive_bayes.GaussianNB(), "multi"),
        (naive_bayes.BernoulliNB(), "binary"),
        (discriminant_analysis.LinearDiscriminantAnalysis(), "multi"),
        (mixture.GaussianMixture(2), "none float64"),
        (preprocessing.KBinsDiscretizer(3, encode="onehot-dense"), "none"),
        (
            make_pipeline(
                impute.SimpleImputer(),
                preprocessing.PolynomialFeatures(),
                preprocessing.Normalizer(),
            ),
            "none gaps",
        ),
        (
            make_pipeline(
                feature_selection.SelectKBest(k=2),
                preprocessing.RobustScaler(),
                preprocessing.Binarizer(),
            ),
            "binary",
        ),
    ]:
        name = type(model[-1] if hasattr(model, "steps") else model).__name__
        x, new = (with_gaps(X), with_gaps(NEW)) if "gaps" in uses else (X, NEW)
        opset = {"": 21, "ai.onnx.ml": 3} if "Isolation" in name else 21
        for target in (word for word in uses.split() if word in TARGETS):
            yield batches(
                f"{name}_{target}",
                to_onnx(model.fit(x, TARGETS[target]), x, target_opset=opset),
                new,
            )
        if "float64" in uses:
            options = (
                {"zipmap": False} if is_classifier(model) else None
            )  # since ZipMap takes only float32
            exported = to_onnx(model, x.astype("d"), options=options, target_opset=21)
            yield batches(f"{name}_float64", exported, new.astype("d") + 1e-9)
    # ONNX Runtime refuses this export, so scikit-learn gives the results.
    forest, wide = (
        ensemble.RandomForestRegressor(**FEW).fit(X, VALUE),
        NEW.astype("d") + 0.001,
    )
    yield case(
        "RandomForestRegressor_float64",
        to_onnx(forest, wide),
        [({"X": wide}, [forest.predict(wide)[:, None]])],
    )
    nearest = neighbors.KNeighborsRegressor(3).fit(X, VALUE)
    yield batches(
        "CDist", to_onnx(nearest, X, options={"optim": "cdist"}, target_opset=21), NEW
    )


def table(rows: int, colours: list[str]) -> Any:
    columns = {"age": with_gaps(X[:rows, 0]), "rooms": rng.integers(1, 4, rows)}
    return pd.DataFrame(
        {
            **columns,
            "colour": rng.choice(colours, rows),
            "size": rng.choice(["S", "M", "L"], rows),
        }
    )


def pipelines() -> Iterator[Case]:
    frame, new = table(60, ["red", "grün", ""]), table(7, ["red", "grün", "unseen"])
    columns = compose.make_column_transformer(
        (
            make_pipeline(
                impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler()
            ),
            ["age"],
        ),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["colour", "rooms"]),
        (preprocessing.OrdinalEncoder(), ["size"]),
    )
    model = make_pipeline(columns, linear_model.LogisticRegression()).fit(
        frame, TARGETS["multi"]
    )
    given = [{k: part[[k]].to_numpy() for k in part} for part in (new, new[:1])]
    yield against_runtime(
        "ColumnTransformer", to_onnx(model, frame, target_opset=21), *given
    )

    words = ["the", "Cat", "sat,", "on", "a", "MAT.", "naïve", "dog"]
    texts = np.array(
        [" ".join(rng.choice(words, rng.integers(1, 7))) for _ in range(60)], object
    )
    unseen = np.array([*texts[:4], "", "ÉTÉ\tthe  cat\r\nSAT zebra"], object)
    for name, vectorizer in {
        "Tfidf": feature_extraction.text.TfidfVectorizer(
            ngram_range=(1, 2), max_features=20, sublinear_tf=True
        ),
        "Count": feature_extraction.text.CountVectorizer(
            binary=True, stop_words=["the"]
        ),
    }.items():
        model = make_pipeline(vectorizer, naive_bayes.MultinomialNB()).fit(
            texts, TARGETS["binary"]
        )
        exported = to_onnx(
            model,
            texts[:, None],
            options={id(vectorizer): {"locale": "C.UTF-8"}},
            target_opset=21,
        )
        yield batches(name + "Vectorizer", exported, unseen[:, None])
    hasher = feature_extraction.FeatureHasher(8, input_type="string")
    pairs = rng.choice(words, (5, 2)).astype(object)
    yield batches(
        "FeatureHasher", to_onnx(hasher.fit(pairs), pairs, target_opset=21), pairs
    )


def boosters() -> Iterator[Case]:
    x, new = with_gaps(X), with_gaps(NEW)
    x[:, 3], new[:, 3] = (
        np.digitize(VALUE, np.linspace(-2, 2, 7)) * 3 % 8,
        [0, 1, 2, 3, 4, 5, 6, 7, np.nan],
    )
    ports = [("X", FloatTensorType([None, 4]))]
    light = {
        **FEW,
        "min_child_samples": 3,
        "min_data_per_group": 1,
        "cat_smooth": 0,
        "verbose": -1,
        "n_jobs": 1,
    }
    for name, y in {
        "binary": VALUE > 0,
        "multi": np.digitize(VALUE, [-0.7, 0.7]),
        "value": VALUE,
    }.items():
        kind = "Regressor" if name == "value" else "Classifier"
        y = y if name == "value" else y.astype(int)
        model = getattr(xgboost, "XGB" + kind)(**FEW, n_jobs=1).fit(x, y)
        yield batches(
            "XGBoost_" + name,
            onnxmltools.convert_xgboost(model, initial_types=ports),
            new,
        )
        model = getattr(lightgbm, "LGBM" + kind)(**light).fit(
            x, y, categorical_feature=[3]
        )
        yield batches(
            "LightGBM_" + name,
            onnxmltools.convert_lightgbm(model, initial_types=ports),
            new,
        )
    for objective in ["reg:logistic", "count:poisson"]:
        model = xgboost.XGBRegressor(**FEW, objective=objective, n_jobs=1).fit(
            x, VALUE > 0
        )
        yield batches(
            "XGBoost_" + objective,
            onnxmltools.convert_xgboost(model, initial_types=ports),
            new,
        )


if __name__ == "__main__":
    write(TESTDATA / "learners.jsonl.gz", [*estimators(), *pipelines(), *boosters()])
