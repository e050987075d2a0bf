"""Train and export the tree ensembles that the benchmarks time.

python reference/onnx_forests.py FILE NAME

It needs the packages of requirements-current.txt. NAME is a model and a number of rows, as in
xgboost-1. Beside FILE, it writes NAME.onnx, and NAME.npz, which holds the rows.
"""

import sys
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

FEATURES = 30
rng = np.random.default_rng(0)


def export(name: str) -> Any:
    """Each model has its library's default settings."""
    x = rng.standard_normal((4000, FEATURES), np.float32)
    value = (
        x[:, :10] @ rng.normal(size=10) + x[:, 11] * x[:, 12] + rng.normal(size=len(x))
    )
    classes, ports = (
        np.digitize(value, [-1, 1]),
        [("X", FloatTensorType([None, FEATURES]))],
    )
    if name == "forest":
        return to_onnx(
            RandomForestClassifier(random_state=0).fit(x, classes),
            x,
            options={"zipmap": False},
        )
    if name == "xgboost":
        return onnxmltools.convert_xgboost(
            xgboost.XGBRegressor().fit(x, value), initial_types=ports
        )
    model = lightgbm.LGBMClassifier(verbose=-1).fit(x, classes)
    return onnxmltools.convert_lightgbm(model, initial_types=ports, zipmap=False)


if __name__ == "__main__":
    stem, (name, rows) = (
        Path(sys.argv[1]).with_name(sys.argv[2]),
        sys.argv[2].split("-"),
    )
    stem.with_suffix(".onnx").write_bytes(export(name).SerializeToString())
    np.savez(stem, X=rng.standard_normal((int(rows), FEATURES), np.float32))
