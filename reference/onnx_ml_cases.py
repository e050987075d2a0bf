"""Write onnx/testdata/ml.jsonl.gz: single operators of ai.onnx.ml, and those on strings, run by ONNX Runtime.

It needs the packages of requirements-current.txt.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array
from onnx_fixture import TESTDATA, Case, against_runtime, model_of, node, write

ML = "ai.onnx.ml."
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Features are drawn from the thresholds and their neighbours, where a wrong comparison shows.
EDGES = np.array([-np.inf, -1.5, -0.0, 0, 0.1, 2, np.inf], "f")
rng = np.random.default_rng(0)


def single(name: str, op: str, x: Any, outputs: str = "y", ml: int = 3, **attributes: Any) -> Case:
    inputs = x if isinstance(x, dict) else {"x": x}
    model = model_of([node(op, " ".join(inputs), outputs, **attributes)], inputs, outputs, ml=ml)
    return against_runtime(f"{op.split('.')[-1]}_{name}", model, inputs)


def texts(*items: Any) -> Any:
    return np.array(items, object)


def floats(count: int) -> list[float]:
    return [float(v) for v in rng.integers(-16, 17, count) / 16]


def near_edges(rows: int, dtype: str) -> Any:
    edges = EDGES.astype(dtype)
    return rng.choice(np.concatenate([edges, edges, np.nextafter(edges, -9), np.nextafter(edges, 9), [np.nan] * 3]), (rows, 3)).astype(dtype)


def random_trees(prefix: str, trees: int, targets: int, wide: bool = False) -> dict[str, Any]:
    """The nodes have every mode, and ids that are out of order and have gaps."""
    nodes, votes = [], []
    for tree in range(trees):
        splits = tree % 6
        ids = [0, *(1 + rng.permutation(3 * splits + 1))]
        for i in range(2 * splits + 1):
            if i < splits:
                test = (rng.choice(MODES), rng.integers(3), rng.choice([*EDGES, np.nan]), rng.integers(2))
                nodes.append((tree, ids[i], *test, ids[2 * i + 1], ids[2 * i + 2]))
            else:
                nodes.append((tree, ids[i], "LEAF", 0, 0.0, 0, 0, 0))
                votes += [(tree, ids[i], t, rng.integers(-8, 17) / 128) for t in range(targets) if t == i % targets or rng.integers(2)]
    names = ["treeids", "nodeids", "modes", "featureids", "values", "missing_value_tracks_true", "truenodeids", "falsenodeids"]
    lists = {"nodes_" + k: np.array(v) for k, v in zip(names, zip(*nodes))}
    lists |= {f"{prefix}_{k}": np.array(v) for k, v in zip(["treeids", "nodeids", "ids", "weights"], zip(*votes))}
    attributes: dict[str, Any] = {k: v.tolist() for k, v in lists.items()}
    for name in ["nodes_values", prefix + "_weights"] if wide else []:
        attributes[name + "_as_tensor"] = from_array(np.nextafter(np.array(attributes.pop(name)), 9))
    return attributes


def ensembles() -> Iterator[Case]:
    regressor = ML + "TreeEnsembleRegressor"
    for name, dtype, wide, rows in [("float32", "f", False, 300), ("float64", "d", False, 70), ("wide", "d", True, 70)]:
        yield single(name, regressor, near_edges(rows, dtype), n_targets=1, **random_trees("target", 40, 1, wide))
    yield single("many_trees", regressor, near_edges(1, "f"), n_targets=1, **random_trees("target", 270, 1))
    x = near_edges(12, "f")
    for how in ["SUM", "AVERAGE", "MIN", "MAX"]:
        # No target with a base value goes without votes, since ONNX Runtime then loses that value.
        trees = random_trees("target", 14, 3)
        yield single(how, regressor, x, n_targets=4, aggregate_function=how, base_values=[*floats(3), 0.0], **trees)
    for transform in TRANSFORMS:
        trees = random_trees("class", 5, 3) | {"post_transform": transform, "base_values": [0.2, 0.21, 0.22]}
        yield single(transform, ML + "TreeEnsembleClassifier", x, "y z", classlabels_strings=["a", "b", "c"], **trees)
    whole = rng.integers(-2, 3, (6, 3))
    yield single("integers", ML + "TreeEnsembleClassifier", whole, "y z", classlabels_int64s=[5, 2], **random_trees("class", 9, 1))
    for dtype in "fd":
        sets = {
            "nodes_modes": from_array(np.array([6, 6, 1, 6], "B")),
            "nodes_splits": from_array(np.array([0, 0, 0.1, 0], dtype)),
            "membership_values": from_array(np.array([2, -1, 0, 40, 7, np.nan, 0, np.nan, 2, 5, np.nan], dtype)),
            "nodes_featureids": [0, 1, 2, 2],
            "nodes_missing_value_tracks_true": [1, 0, 1, 0],
            "nodes_truenodeids": [1, 0, 2, 4],
            "nodes_trueleafs": [0, 1, 1, 1],
            "nodes_falsenodeids": [2, 1, 3, 0],
            "nodes_falseleafs": [0, 1, 1, 1],
            "leaf_weights": from_array(np.array([1, 2, 4, 8, 16], dtype)),
            "leaf_targetids": [0, 1, 0, 1, 1],
        }
        yield single("sets_" + dtype, ML + "TreeEnsemble", rng.choice([-1, 0, 2, 3, 5, 40, np.nan], (60, 3)).astype(dtype), ml=5, n_targets=2, tree_roots=[0, 3], **sets)


def linear_models() -> Iterator[Case]:
    x = rng.normal(size=(4, 3)).astype("f")
    for transform in ["NONE", "LOGISTIC"]:
        one = {"coefficients": floats(3), "intercepts": [0.2], "post_transform": transform}
        yield single("one_score_" + transform, ML + "LinearClassifier", x, "y z", classlabels_ints=[4, 9], **one)
    zero = {"coefficients": [0.0] * 3 + floats(6), "intercepts": [0.0, 1, 2], "post_transform": "SOFTMAX_ZERO"}
    yield single("zero", ML + "LinearClassifier", x.astype("d"), "y z", classlabels_strings=["a", "b", "c"], **zero)
    yield single("vector", ML + "LinearClassifier", x[0], "y z", classlabels_strings=["a", "b", "c"], **zero)
    yield single("no_intercept", ML + "LinearRegressor", x, coefficients=floats(6), targets=2)
    plain = {"rho": [0.1], "kernel_params": [0.5, 0, 3]}
    yield single("linear", ML + "SVMClassifier", x, "y z", coefficients=floats(9), classlabels_ints=[3, 1, 2], **plain)
    yield single("one_class", ML + "SVMRegressor", x, coefficients=floats(3), one_class=1, n_supports=0, **plain)
    for metric, dtype in [("euclidean", "f"), ("sqeuclidean", "d")]:
        yield single(metric, "com.microsoft.CDist", {"a": x.astype(dtype), "b": x[:2].astype(dtype) + 1}, metric=metric)


def features() -> Iterator[Case]:
    x = np.array([[0, 0, 0], [-3, 1, 2], [-1, -2, -4]])
    words = texts(["b", "a"], ["?", ""])
    for dtype in ["float32", "float64", "int64"]:
        yield single(dtype, ML + "Scaler", x.astype(dtype), offset=floats(3), scale=floats(3))
        yield single(dtype, ML + "OneHotEncoder", x.astype(dtype), cats_int64s=[2, -3, 0])
    for norm in ["MAX", "L1", "L2"]:
        yield single(norm, ML + "Normalizer", x.astype("f"), norm=norm)
    yield single("vector", ML + "Normalizer", x[1], norm="L2")
    yield single("integers", ML + "Imputer", x, imputed_value_int64s=[7, 8, 2**60 + 1], replaced_value_int64=0)
    yield single("floats", ML + "Imputer", x.astype("f"), imputed_value_floats=[0.5], replaced_value_float=-1.0)
    yield single("floats", ML + "Binarizer", x.astype("f"), threshold=1.0)
    yield single("strings", ML + "OneHotEncoder", words, cats_strings=["a", "", "b"])
    for name, given in [("strings", words), ("integers", x)]:
        unknown = {"default_int64": -5} if name == "strings" else {"default_string": "none"}
        yield single(name, ML + "CategoryMapper", given, cats_strings=["a", "b"], cats_int64s=[2, -3], **unknown)
        yield single("version1_" + name, ML + "LabelEncoder", given, ml=1, classes_strings=["a", "b"], **unknown)
    odd = np.array([np.nan, -0.0, 1.5, 2], "f")
    yield single("nan", ML + "LabelEncoder", odd, ml=4, keys_floats=[0.0, np.nan, 1.5], values_strings=["zero", "nan", "x"])
    tensors = {"keys_tensor": from_array(np.array([2, -3])), "values_tensor": from_array(np.array([0.1, 0.2]))}
    yield single("tensors", ML + "LabelEncoder", x, ml=4, default_tensor=from_array(np.array([9.0])), **tensors)
    yield single("strings", ML + "ArrayFeatureExtractor", {"x": words[0], "at": np.array([[1], [0], [1]])})
    yield single("cut_and_padded", ML + "FeatureVectorizer", {"a": x, "b": x}, inputdimensions=[2, 4])
    yield single("vector", ML + "ZipMap", x[1].astype("f"), classlabels_int64s=[9, 2, 5])
    for name, op, given, attributes in [
        ("strings", "DictVectorizer", {"b": 2.0, "?": 3.0}, {"string_vocabulary": ["a", "b", "c"]}),
        ("integers", "DictVectorizer", {7: 2.0, 1: 3.0}, {"int64_vocabulary": [7, 3, 1]}),
        ("dense", "CastMap", {7: 2.5, 1: -3.5}, {"cast_to": "TO_INT64"}),
        ("sparse", "CastMap", {7: 2.5, 1: 3.0}, {"map_form": "SPARSE", "max_map": 3}),
        ("text", "CastMap", {0: 2.5, 2: 3.0}, {"map_form": "SPARSE", "max_map": 3, "cast_to": "TO_STRING"}),
    ]:
        model = model_of([node(ML + op, "x", "y", **attributes)], {}, "y")
        key = TensorProto.STRING if name == "strings" else TensorProto.INT64
        port = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
        model.graph.input.append(helper.make_value_info("x", port))
        yield against_runtime(f"{op}_{name}", model, {"x": given})


def strings() -> Iterator[Case]:
    lines = texts("Été  à Paris, x;yz", "", " a,b ", "日本 語")
    for name, attributes in {
        "expression": {"tokenexp": r"\pL|\pL+", "mincharnum": 2, "mark": 0},
        "separators": {"separators": [" ", "[,;]"], "mincharnum": 1, "mark": 1},
        "characters": {"separators": [""], "mincharnum": 1, "mark": 0},
    }.items():
        yield single(name, "com.microsoft.Tokenizer", lines.reshape(2, 2), pad_value="#", **attributes)
    yield single("nothing", "com.microsoft.Tokenizer", texts("", "?"), tokenexp="[a-z]+", pad_value="#", mincharnum=1, mark=0)
    stop = {"stopwords": ["été"], "locale": "C.UTF-8"}
    yield single("upper", "StringNormalizer", texts("ÉTÉ", "Noël", ""), case_change_action="UPPER", **stop)
    yield single("sensitive", "StringNormalizer", texts("ÉTÉ", "été"), is_case_sensitive=1, **stop)
    yield single("broadcast", "StringConcat", {"a": lines[:, None], "b": texts("!", "")})
    yield single("comma", "StringSplit", lines, "y z", delimiter=",")
    yield single("spaces", "StringSplit", lines, "y z", maxsplit=1)
    yield single("alternatives", "RegexFullMatch", texts("ab", "a", "abc", "", "ab\n"), pattern="a|ab")
    grams = {"ngram_counts": [0, 2, 6], "pool_int64s": [0, 2, 0, 1, 2, 2, 0, 1, 2], "ngram_indexes": [4, 0, 3, 1, 2]}
    for mode, shortest in [("TF", 1), ("IDF", 2), ("TFIDF", 1)]:
        lengths = {"min_gram_length": shortest, "max_gram_length": 3, "max_skip_count": 2}
        yield single(mode, "TfIdfVectorizer", rng.integers(0, 3, (3, 9), "i"), mode=mode, weights=floats(5), **grams, **lengths)
    for dtype in ["int32", "uint32", "int64", "float32", "float64"]:
        yield single(dtype, "com.microsoft.MurmurHash3", np.array([0, -1, 77]).astype(dtype), seed=42, positive=0)
    yield single("strings", "com.microsoft.MurmurHash3", texts(*lines, "a", "ab", "abc"))


if __name__ == "__main__":
    write(TESTDATA / "ml.jsonl.gz", [*ensembles(), *linear_models(), *features(), *strings()])
