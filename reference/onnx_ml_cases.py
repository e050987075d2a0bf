"""Write onnx/testdata/ml.jsonl.gz: single operators of ai.onnx.ml, and those on strings, run by ONNX Runtime.

It also writes the models in onnx/testdata/ml, which must fail or take long. It needs the packages of requirements-current.txt.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array
from onnx_fixture import TESTDATA, Case, against_runtime, case, model_of, node, write

ML = "ai.onnx.ml."
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = [
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
]
# Features are drawn from the thresholds and their neighbours, where a wrong comparison shows.
EDGES = np.array([-np.inf, -1.5, -0.0, 0, 0.1, 2, np.inf], "f")
rng = np.random.default_rng(0)


def single(
    name: str, op: str, x: Any, outputs: Any = "y", ml: Any = 3, **attributes: Any
) -> Case:
    inputs = x if isinstance(x, dict) else {"x": x}
    model = model_of(
        [node(op, " ".join(inputs), outputs, **attributes)], inputs, outputs, ml=ml
    )
    return against_runtime(f"{op.split('.')[-1]}_{name}", model, inputs)


def texts(*items: Any) -> Any:
    return np.array(items, object)


def floats(count: int) -> list[float]:
    return [float(v) for v in rng.integers(-16, 17, count) / 16]


def near_edges(rows: int, dtype: str) -> Any:
    edges = EDGES.astype(dtype)
    return rng.choice(
        np.concatenate(
            [
                edges,
                edges,
                np.nextafter(edges, -9),
                np.nextafter(edges, 9),
                [np.nan] * 3,
            ]
        ),
        (rows, 3),
    ).astype(dtype)


def random_trees(
    prefix: str, trees: int, targets: int, wide: bool = False
) -> dict[str, Any]:
    """The nodes have every mode, and ids that are out of order and have gaps."""
    nodes, votes = [], []
    for tree in range(trees):
        splits = tree % 6
        ids = [0, *(1 + rng.permutation(3 * splits + 1))]
        for i in range(2 * splits + 1):
            if i < splits:
                test = (
                    rng.choice(MODES),
                    rng.integers(3),
                    rng.choice([*EDGES, np.nan]),
                    rng.integers(2),
                )
                nodes.append((tree, ids[i], *test, ids[2 * i + 1], ids[2 * i + 2]))
            else:
                nodes.append((tree, ids[i], "LEAF", 0, 0.0, 0, 0, 0))
                votes += [
                    (tree, ids[i], t, rng.integers(-8, 17) / 128)
                    for t in range(targets)
                    if t == i % targets or rng.integers(2)
                ]
    names = [
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "missing_value_tracks_true",
        "truenodeids",
        "falsenodeids",
    ]
    lists = {"nodes_" + k: np.array(v) for k, v in zip(names, zip(*nodes))}
    lists |= {
        f"{prefix}_{k}": np.array(v)
        for k, v in zip(["treeids", "nodeids", "ids", "weights"], zip(*votes))
    }
    attributes: dict[str, Any] = {k: v.tolist() for k, v in lists.items()}
    for name in ["nodes_values", prefix + "_weights"] if wide else []:
        attributes[name + "_as_tensor"] = from_array(
            np.nextafter(np.array(attributes.pop(name)), 9)
        )
    return attributes


def ensembles() -> Iterator[Case]:
    regressor = ML + "TreeEnsembleRegressor"
    for name, dtype, wide, rows in [
        ("float32", "f", False, 300),
        ("float64", "d", False, 70),
        ("wide", "d", True, 70),
    ]:
        yield single(
            name,
            regressor,
            near_edges(rows, dtype),
            n_targets=1,
            **random_trees("target", 40, 1, wide),
        )
    yield single(
        "many_trees",
        regressor,
        near_edges(1, "f"),
        n_targets=1,
        **random_trees("target", 270, 1),
    )
    x = near_edges(12, "f")
    for how in ["SUM", "AVERAGE", "MIN", "MAX"]:
        # No target with a base value goes without votes, since ONNX Runtime then loses that value.
        trees = random_trees("target", 14, 3)
        yield single(
            how,
            regressor,
            x,
            n_targets=4,
            aggregate_function=how,
            base_values=[*floats(3), 0.0],
            **trees,
        )
    for transform in TRANSFORMS:
        trees = random_trees("class", 5, 3) | {
            "post_transform": transform,
            "base_values": [0.2, 0.21, 0.22],
        }
        yield single(
            transform,
            ML + "TreeEnsembleClassifier",
            x,
            "y z",
            classlabels_strings=["a", "b", "c"],
            **trees,
        )
    whole = rng.integers(-2, 3, (6, 3))
    yield single(
        "integers",
        ML + "TreeEnsembleClassifier",
        whole,
        "y z",
        classlabels_int64s=[5, 2],
        **random_trees("class", 9, 1),
    )
    for dtype in "fd":
        sets = {
            "nodes_modes": from_array(np.array([6, 6, 1, 6], "B")),
            "nodes_splits": from_array(np.array([0, 0, 0.1, 0], dtype)),
            "membership_values": from_array(
                np.array([2, -1, 0, 40, 7, np.nan, 0, np.nan, 2, 5, np.nan], dtype)
            ),
            "nodes_featureids": [0, 1, 2, 2],
            "nodes_missing_value_tracks_true": [1, 0, 1, 0],
            "nodes_truenodeids": [1, 0, 2, 4],
            "nodes_trueleafs": [0, 1, 1, 1],
            "nodes_falsenodeids": [2, 1, 3, 0],
            "nodes_falseleafs": [0, 1, 1, 1],
            "leaf_weights": from_array(np.array([1, 2, 4, 8, 16], dtype)),
            "leaf_targetids": [0, 1, 0, 1, 1],
        }
        yield single(
            "sets_" + dtype,
            ML + "TreeEnsemble",
            rng.choice([-1, 0, 2, 3, 5, 40, np.nan], (60, 3)).astype(dtype),
            ml=5,
            n_targets=2,
            tree_roots=[0, 3],
            **sets,
        )


def linear_models() -> Iterator[Case]:
    x = rng.normal(size=(4, 3)).astype("f")
    for transform in ["NONE", "LOGISTIC"]:
        one = {
            "coefficients": floats(3),
            "intercepts": [0.2],
            "post_transform": transform,
        }
        yield single(
            "one_score_" + transform,
            ML + "LinearClassifier",
            x,
            "y z",
            classlabels_ints=[4, 9],
            **one,
        )
    zero = {
        "coefficients": [0.0] * 3 + floats(6),
        "intercepts": [0.0, 1, 2],
        "post_transform": "SOFTMAX_ZERO",
    }
    yield single(
        "zero",
        ML + "LinearClassifier",
        x.astype("d"),
        "y z",
        classlabels_strings=["a", "b", "c"],
        **zero,
    )
    yield single(
        "vector",
        ML + "LinearClassifier",
        x[0],
        "y z",
        classlabels_strings=["a", "b", "c"],
        **zero,
    )
    yield single(
        "no_intercept", ML + "LinearRegressor", x, coefficients=floats(6), targets=2
    )
    plain = {"rho": [0.1], "kernel_params": [0.5, 0, 3]}
    yield single(
        "linear",
        ML + "SVMClassifier",
        x,
        "y z",
        coefficients=floats(9),
        classlabels_ints=[3, 1, 2],
        **plain,
    )
    yield single(
        "one_class",
        ML + "SVMRegressor",
        x,
        coefficients=floats(3),
        one_class=1,
        n_supports=0,
        **plain,
    )
    for metric, dtype in [("euclidean", "f"), ("sqeuclidean", "d")]:
        yield single(
            metric,
            "com.microsoft.CDist",
            {"a": x.astype(dtype), "b": x[:2].astype(dtype) + 1},
            metric=metric,
        )


def features() -> Iterator[Case]:
    x = np.array([[0, 0, 0], [-3, 1, 2], [-1, -2, -4]])
    words = texts(["b", "a"], ["?", ""])
    for dtype in ["float32", "float64", "int64"]:
        yield single(
            dtype, ML + "Scaler", x.astype(dtype), offset=floats(3), scale=floats(3)
        )
        yield single(
            dtype, ML + "OneHotEncoder", x.astype(dtype), cats_int64s=[2, -3, 0]
        )
    for norm in ["MAX", "L1", "L2"]:
        yield single(norm, ML + "Normalizer", x.astype("f"), norm=norm)
    yield single("vector", ML + "Normalizer", x[1], norm="L2")
    yield single(
        "integers",
        ML + "Imputer",
        x,
        imputed_value_int64s=[7, 8, 2**60 + 1],
        replaced_value_int64=0,
    )
    yield single(
        "floats",
        ML + "Imputer",
        x.astype("f"),
        imputed_value_floats=[0.5],
        replaced_value_float=-1.0,
    )
    yield single("floats", ML + "Binarizer", x.astype("f"), threshold=1.0)
    yield single("strings", ML + "OneHotEncoder", words, cats_strings=["a", "", "b"])
    for name, given in [("strings", words), ("integers", x)]:
        unknown = (
            {"default_int64": -5} if name == "strings" else {"default_string": "none"}
        )
        yield single(
            name,
            ML + "CategoryMapper",
            given,
            cats_strings=["a", "b"],
            cats_int64s=[2, -3],
            **unknown,
        )
        yield single(
            "version1_" + name,
            ML + "LabelEncoder",
            given,
            ml=1,
            classes_strings=["a", "b"],
            **unknown,
        )
    odd = np.array([np.nan, -0.0, 1.5, 2], "f")
    yield single(
        "nan",
        ML + "LabelEncoder",
        odd,
        ml=4,
        keys_floats=[0.0, np.nan, 1.5],
        values_strings=["zero", "nan", "x"],
    )
    tensors = {
        "keys_tensor": from_array(np.array([2, -3])),
        "values_tensor": from_array(np.array([0.1, 0.2])),
    }
    yield single(
        "tensors",
        ML + "LabelEncoder",
        x,
        ml=4,
        default_tensor=from_array(np.array([9.0])),
        **tensors,
    )
    yield single(
        "strings",
        ML + "ArrayFeatureExtractor",
        {"x": words[0], "at": np.array([[1], [0], [1]])},
    )
    yield single(
        "cut_and_padded",
        ML + "FeatureVectorizer",
        {"a": x, "b": x},
        inputdimensions=[2, 4],
    )
    yield single(
        "vector", ML + "ZipMap", x[1].astype("f"), classlabels_int64s=[9, 2, 5]
    )
    maps: list[Any] = [
        (
            "strings",
            "DictVectorizer",
            {"b": 2.0, "?": 3.0},
            {"string_vocabulary": ["a", "b", "c"]},
        ),
        (
            "integers",
            "DictVectorizer",
            {7: 2.0, 1: 3.0},
            {"int64_vocabulary": [7, 3, 1]},
        ),
        ("dense", "CastMap", {7: 2.5, 1: -3.5}, {"cast_to": "TO_INT64"}),
        ("sparse", "CastMap", {7: 2.5, 1: 3.0}, {"map_form": "SPARSE", "max_map": 3}),
        (
            "text",
            "CastMap",
            {0: 2.5, 2: 3.0},
            {"map_form": "SPARSE", "max_map": 3, "cast_to": "TO_STRING"},
        ),
    ]
    for name, op, given, attributes in maps:
        model = model_of([node(ML + op, "x", "y", **attributes)], {}, "y")
        key = TensorProto.STRING if name == "strings" else TensorProto.INT64
        port = helper.make_map_type_proto(
            key, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
        )
        model.graph.input.append(helper.make_value_info("x", port))
        yield against_runtime(f"{op}_{name}", model, {"x": given})


def strings() -> Iterator[Case]:
    lines = texts("Été  à Paris, x;yz", "", " a,b ", "日本 語")
    for name, attributes in {
        "expression": {"tokenexp": r"\pL|\pL+", "mincharnum": 2, "mark": 0},
        "separators": {"separators": [" ", "[,;]"], "mincharnum": 1, "mark": 1},
        "characters": {"separators": [""], "mincharnum": 1, "mark": 0},
    }.items():
        yield single(
            name,
            "com.microsoft.Tokenizer",
            lines.reshape(2, 2),
            pad_value="#",
            **attributes,
        )
    yield single(
        "nothing",
        "com.microsoft.Tokenizer",
        texts("", "?"),
        tokenexp="[a-z]+",
        pad_value="#",
        mincharnum=1,
        mark=0,
    )
    stop = {"stopwords": ["été"], "locale": "C.UTF-8"}
    yield single(
        "upper",
        "StringNormalizer",
        texts("ÉTÉ", "Noël", ""),
        case_change_action="UPPER",
        **stop,
    )
    yield single(
        "sensitive",
        "StringNormalizer",
        texts("ÉTÉ", "été"),
        is_case_sensitive=1,
        **stop,
    )
    yield single(
        "broadcast", "StringConcat", {"a": lines[:, None], "b": texts("!", "")}
    )
    yield single("comma", "StringSplit", lines, "y z", delimiter=",")
    yield single("spaces", "StringSplit", lines, "y z", maxsplit=1)
    yield single(
        "alternatives",
        "RegexFullMatch",
        texts("ab", "a", "abc", "", "ab\n"),
        pattern="a|ab",
    )
    grams = {
        "ngram_counts": [0, 2, 6],
        "pool_int64s": [0, 2, 0, 1, 2, 2, 0, 1, 2],
        "ngram_indexes": [4, 0, 3, 1, 2],
    }
    for mode, shortest in [("TF", 1), ("IDF", 2), ("TFIDF", 1)]:
        lengths = {
            "min_gram_length": shortest,
            "max_gram_length": 3,
            "max_skip_count": 2,
        }
        yield single(
            mode,
            "TfIdfVectorizer",
            rng.integers(0, 3, (3, 9), "i"),
            mode=mode,
            weights=floats(5),
            **grams,
            **lengths,
        )
    for dtype in ["int32", "uint32", "int64", "float32", "float64"]:
        yield single(
            dtype,
            "com.microsoft.MurmurHash3",
            np.array([0, -1, 77]).astype(dtype),
            seed=42,
            positive=0,
        )
    yield single(
        "strings", "com.microsoft.MurmurHash3", texts(*lines, "a", "ab", "abc")
    )


def unchecked(
    name: str, op: str, x: Any, outputs: Any = "y", **attributes: Any
) -> Case:
    inputs = x if isinstance(x, dict) else {"x": x}
    model = model_of(
        [node(op, " ".join(inputs), outputs, **attributes)], inputs, outputs, ml=5
    )
    return case(name, model, [(inputs, [])])


def chain(depth: int, trees: int, **changes: Any) -> dict[str, Any]:
    """The trees share one chain of splits, which a row of zeros follows to its end."""
    return {
        "nodes_modes": from_array(np.zeros(depth, "B")),
        "nodes_splits": from_array(np.zeros(depth, "f")),
        "nodes_featureids": [0] * depth,
        "nodes_truenodeids": [*range(1, depth), 0],
        "nodes_trueleafs": [0] * (depth - 1) + [1],
        "nodes_falsenodeids": [0] * depth,
        "nodes_falseleafs": [1] * depth,
        "leaf_weights": from_array(np.ones(1, "f")),
        "leaf_targetids": [0],
        "tree_roots": [0] * trees,
        **changes,
    }


def faults() -> Iterator[Case]:
    """Each is named with a part of the error that it must give."""
    x = np.zeros((2, 3), "f")
    tree = {
        "nodes_treeids": [4] * 5,
        "nodes_nodeids": [0, 1, 2, 3, 9],
        "nodes_modes": ["BRANCH_LEQ"] * 2 + ["LEAF"] * 3,
        "nodes_featureids": [0] * 5,
        "nodes_values": [0.0] * 5,
        "nodes_truenodeids": [1, 3, 0, 0, 0],
        "nodes_falsenodeids": [2, 9, 0, 0, 0],
        "target_treeids": [4],
        "target_nodeids": [9],
        "target_ids": [0],
        "target_weights": [1.0],
    }
    changes: dict[str, dict[str, Any]] = {
        "a cycle through node 0 of tree 4": {"nodes_falsenodeids": [2, 0, 0, 0, 0]},
        "a cycle through node 1 of tree 4": {"nodes_truenodeids": [1, 1, 0, 0, 0]},
        "node 4 of tree 4, which does not exist": {
            "nodes_falsenodeids": [2, 4, 0, 0, 0]
        },
        "node 9 of tree 5, which does not exist": {"target_treeids": [5]},
        "two nodes numbered 3": {"nodes_nodeids": [0, 1, 2, 3, 3]},
        "not listed together": {"nodes_treeids": [4, 4, 5, 4, 4]},
        "tests feature -1, which is out of range": {
            "nodes_featureids": [0, -1, 0, 0, 0]
        },
        "tests feature 3, and a row has 3 features": {
            "nodes_featureids": [0, 3, 0, 0, 0]
        },
        "a weight for target 1, and there are 1": {"target_ids": [1]},
        "its nodes differ in length": {"nodes_values": [0.0]},
        "2 base values for 1 targets": {"base_values": [0.0, 1.0]},
        "it has 1099511627 targets": {"n_targets": 1099511627},
        'a node of mode "BRANCH_X"': {"nodes_modes": ["BRANCH_X"] * 5},
    }
    for error, change in changes.items():
        yield unchecked(error, ML + "TreeEnsembleRegressor", x, **tree | change)
    for error, change in {
        "a cycle through node 0": chain(3, 1, nodes_trueleafs=[0, 0, 0]),
        "leaf 1, which does not exist": chain(3, 1, nodes_falsenodeids=[0, 1, 0]),
        "node 3, which does not exist": chain(3, 1, tree_roots=[3]),
        "no membership values": chain(1, 1, nodes_modes=from_array(np.array([6], "B"))),
    }.items():
        yield unchecked(error, ML + "TreeEnsemble", x, **change)
    yield unchecked(
        "a row has 3 features, and it takes 2",
        ML + "LinearRegressor",
        x,
        coefficients=floats(2),
    )
    yield unchecked(
        "holds strings, not numbers",
        ML + "LinearRegressor",
        texts("a"),
        coefficients=floats(1),
    )
    svm = {
        "coefficients": floats(2),
        "support_vectors": floats(6),
        "vectors_per_class": [1, 1],
        "rho": floats(1),
    }
    yield unchecked(
        "do not suit 3 classes",
        ML + "SVMClassifier",
        x,
        "y z",
        classlabels_ints=[0, 1, 2],
        **svm,
    )
    yield unchecked("values for 2 features", ML + "Scaler", x, scale=floats(2))
    yield unchecked(
        '"c" is not one of its 2 categories',
        ML + "OneHotEncoder",
        texts("a", "c"),
        cats_strings=["a", "b"],
        zeros=0,
    )
    yield unchecked("its keys are string", ML + "OneHotEncoder", x, cats_strings=["a"])
    yield unchecked(
        "2 keys and 1 values",
        ML + "LabelEncoder",
        x,
        keys_floats=floats(2),
        values_int64s=[1],
    )
    yield unchecked(
        "2 labels for rows of 3 scores", ML + "ZipMap", x, classlabels_int64s=[0, 1]
    )
    yield unchecked(
        "index out of range",
        ML + "ArrayFeatureExtractor",
        {"x": x, "at": np.array([3])},
    )
    yield unchecked(
        "its pattern is not valid", "RegexFullMatch", texts("a"), pattern="(?=a)"
    )
    words = texts(*["a"] * 5000)
    yield unchecked(
        "bytes of strings, which is the limit",
        "StringConcat",
        {"a": words, "b": words[:, None]},
    )
    grams = {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 2,
        "ngram_indexes": [0],
        "pool_strings": ["a"],
    }
    yield unchecked(
        "do not lie in order within its pool",
        "TfIdfVectorizer",
        texts("a"),
        ngram_counts=[0, 2],
        **grams,
    )
    step = {k: x[None, :1] for k in ["q", "k", "v"]} | {
        k: x[None, None] for k in ["keys", "values"]
    }
    for error, last, total in [
        ("ends at position 3", 3, 3),
        ("its total length is 2000000000", 2, 2_000_000_000),
    ]:
        given = step | {"last": np.array([last], "i"), "total": np.array(total, "i")}
        yield unchecked(
            error,
            "com.microsoft.GroupQueryAttention",
            given,
            num_heads=1,
            kv_num_heads=1,
        )


if __name__ == "__main__":
    write(
        TESTDATA / "ml.jsonl.gz",
        [*ensembles(), *linear_models(), *features(), *strings()],
    )
    write(TESTDATA / "ml/faults.jsonl.gz", faults())
    write(
        TESTDATA / "ml/deep.jsonl.gz",
        [
            unchecked(
                "deep", ML + "TreeEnsemble", np.zeros((1, 1), "f"), **chain(1000, 1000)
            )
        ],
    )
