"""Write the small models of the text tasks, and what Python gives for them and real ones.

    python reference/task_cases.py OLDER_PYTHON

Run it with requirements-current.txt: transformers 5.27 and sentence-transformers 6.3.
transformers 5 dropped its question-answering pipeline, so OLDER_PYTHON, which has
requirements.txt, gives the answers with answers.py.

Every tokenizer has split_special_tokens set, since ebb reads users' texts in that way.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import sentence_transformers
import torch
import transformers
from sentence_transformers.sentence_transformer import modules
from task_models import FAMILIES, WORDS, randomize, write_model

Json = dict[str, Any]
hf: Any = transformers  # these are only partly annotated
st: Any = sentence_transformers
parts: Any = modules

HERE = Path(__file__).resolve().parent
TESTDATA = HERE.parent / "models/bert/testdata"
INFERENCE = ["contradiction", "neutral", "entailment"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
# These are also kept as folders, for the tests of other packages.
FOLDERS = {
    "classifier": "roberta/classifier",
    "entities": "bert/entities",
    "answerer": "distilbert/answerer",
}

PEOPLE = "Ada Lovelace,José Saramago,Angela Merkel,Søren Kierkegaard,Marie Curie"
PLACES = "São Paulo,Zürich,New York,Kraków,Nairobi,Reykjavík,Lisbon"
FIRMS = "Siemens,the United Nations,Nestlé,the Red Cross"
DEEDS = ["wrote to", "once worked for", "never heard back from", "spoke about"]


def report(sentences: int) -> str:
    pick = random.Random(sentences).choice
    return " ".join(
        f"In {1900 + i}, {pick(PEOPLE.split(','))} {pick(DEEDS)} "
        f"{pick(FIRMS.split(','))} while staying in {pick(PLACES.split(','))}."
        for i in range(sentences)
    )


def babble(words: int) -> str:
    """Return whole tokens, so that no window cuts a word, which Python would keep."""
    return " ".join(random.Random(words).choices(WORDS, k=words))


KEEPER = "The lighthouse at Ålesund is kept by Björn Ødegård, who has two cats."
TEXTS = {
    "tide": "The tide goes out, and I love the quiet that it leaves.",
    "empty": "",
    "scripts": "Café au lait, cafe\u0301? ΟΔΟΣ İzmir 潮が引く Прилив ﬁne 🌊",
    "controls": "A dull [SEP] film [CLS] that I hated <pad> from start </s> to end.",
    "report": report(60),
    "names": "🌊 Zoë Müller flew from São Paulo to Zürich [SEP] for Nestlé, said 李明.",
    "keeper": "🌊 " + KEEPER,
    "keeper late": f"{report(40)} {KEEPER} {report(12)}",
    "keeper twice": f"{report(16)} {KEEPER} {report(20)}",
    "who": "Who keeps the [SEP] lighthouse?",
    "where": "Where is the lighthouse?",
    "why": "where is the tide",
    # Python finds the words of other tokenizers than WordPiece by their spaces alone.
    "spaced": "Ada Lovelaceß lives in Parisé and works at Acmeö café seas",
    "babble": babble(400),
}
ANY = ["tide", "empty", "scripts", "controls", "report"]
# Unigram has control tokens in its vocabulary too, so Python finds them even when told not to.
NO_CONTROLS = [name for name in ANY if name != "controls"]
LABELS = ["the sea", "films", "history", "</s> cafés"]


def rounded(values: Any) -> Any:
    return np.asarray(values, "float64").round(6).tolist()


def texts(case: Json) -> list[str]:
    return [TEXTS[name] for name in case["texts"]]


def span(text: str, found: Json) -> Json:
    """Count bytes, and leave out the space that some tokenizers put in a word."""
    part = text[found["start"] : found["end"]].lstrip()
    end = len(text[: found["end"]].encode())
    start = end - len(part.encode())
    return {"text": part, "start": start, "end": end, "score": rounded(found["score"])}


def pipeline(task: str, model: str) -> Any:
    run = hf.pipeline(task, model, device="cpu")
    run.tokenizer.split_special_tokens = True
    return run


def embed(source: str, case: Json) -> Any:
    model = st.SentenceTransformer(source, device="cpu")
    model.tokenizer.split_special_tokens = True
    options = case.get("options", {})
    name = case.get("name_in_python", options.get("promptName"))
    encode = {"query": model.encode_query, "document": model.encode_document}.get(name)
    vectors = (encode or model.encode)(
        texts(case),
        prompt_name=None if encode else name,
        prompt=options.get("prompt"),
        truncate_dim=options.get("dimensions"),
        normalize_embeddings="dimensions" in options
        and isinstance(model[-1], parts.Normalize),
    )
    return rounded(vectors)


def rerank(source: str, case: Json) -> Any:
    model = st.CrossEncoder(source, device="cpu")
    model.tokenizer.split_special_tokens = True
    query, *passages = texts(case)
    pairs = [(query, passage) for passage in passages]
    logits = model.predict(pairs, activation_fn=torch.nn.Identity())
    return [
        {
            "index": int(hit["corpus_id"]),
            "score": rounded(hit["score"]),
            "logit": rounded(logits[hit["corpus_id"]]),
        }
        for hit in model.rank(query, passages)
    ]


def scores(labels: Any, values: Any) -> list[Json]:
    pairs = zip(labels, rounded(values), strict=True)
    return [{"label": label, "probability": value} for label, value in pairs]


def classify(source: str, case: Json) -> Any:
    inputs: list[Any] = texts(case)
    if case["task"] == "pairs":
        inputs = [{"text": text, "text_pair": inputs[0]} for text in inputs[1:]]
    results = pipeline("text-classification", source)(
        inputs, top_k=None, truncation=True
    )
    return [scores([s["label"] for s in r], [s["score"] for s in r]) for r in results]


def zero_shot(source: str, case: Json) -> Any:
    options = case.get("options", {})
    results = pipeline("zero-shot-classification", source)(
        texts(case),
        case["labels"],
        hypothesis_template=options.get("template", "This example is {}."),
        multi_label=options.get("multiLabel", False),
    )
    return [scores(r["labels"], r["scores"]) for r in results]


def entities(source: str, case: Json) -> Any:
    run = pipeline("token-classification", source)
    stride = min(128, run.tokenizer.model_max_length // 4)
    return [
        [
            {"label": e["entity_group"]} | span(text, e)
            for e in run(text, aggregation_strategy="first", stride=stride)
        ]
        for text in texts(case)
    ]


def answer_all(cases: list[Json], sources: list[str]) -> None:
    """Fill in the cases of answers, all at once since the other Python is slow to start."""
    asked = [
        (c, s) for c, s in zip(cases, sources, strict=True) if c["task"] == "answer"
    ]
    request = [
        {"model": source, "questions": [[texts(c)[0], p] for p in texts(c)[1:]]}
        for c, source in asked
    ]
    command = [sys.argv[1], str(HERE / "answers.py")]
    output = subprocess.check_output(command, input=json.dumps(request).encode())
    for (c, _), found in zip(asked, json.loads(output), strict=True):
        c["want"] = [span(p, f) for p, f in zip(texts(c)[1:], found, strict=True)]


RUNNERS = {
    "embed": embed,
    "rerank": rerank,
    "classify": classify,
    "pairs": classify,
    "zero-shot": zero_shot,
    "entities": entities,
}


def case(task: str, model: str, names: list[str], **more: Any) -> Json:
    return {"task": task, "model": model, "texts": names} | more


def family_cases(root: Path, family: str) -> list[Json]:
    heads = {
        "base": ("MaskedLM", []),
        "reranker": ("SequenceClassification", ["LABEL_0"]),
        "classifier": ("SequenceClassification", INFERENCE),
        "entities": ("TokenClassification", TAGS),
        "answerer": ("QuestionAnswering", []),
    }
    for name, (head, labels) in heads.items():
        write_model(root / family / name, family, head, labels)
    some = NO_CONTROLS if family == "xlm-roberta" else ANY
    whole = ["spaced", "babble"]
    if family in ("bert", "distilbert"):
        whole += ["tide", "controls"]
    cases = [
        case("embed", f"{family}/base", some),
        case("rerank", f"{family}/reranker", ["why", *some]),
        case("classify", f"{family}/classifier", some),
        case("pairs", f"{family}/classifier", ["why", "tide", "report"]),
        case("zero-shot", f"{family}/classifier", whole, labels=LABELS[:3]),
        case("entities", f"{family}/entities", [*whole, "empty"]),
    ]
    if family != "modernbert":  # whose config.json release 4 reads differently
        cases.append(case("answer", f"{family}/answerer", ["why", *whole]))
    return cases


def head_cases(root: Path) -> list[Json]:
    cases = [case("classify", "bert/reranker", ANY)]
    for problem in ["multi_label_classification", "regression"]:
        folder = shutil.copytree(root / "bert/classifier", root / "heads" / problem)
        config = json.loads((folder / "config.json").read_bytes())
        (folder / "config.json").write_text(
            json.dumps(config | {"problem_type": problem})
        )
        cases.append(case("classify", f"heads/{problem}", ANY))
    two = ["ENTAILMENT", "NOT_ENTAILMENT"]
    write_model(root / "heads/two", "bert", "SequenceClassification", two)
    options = {"template": "about {} [SEP]", "multiLabel": True}
    for model in ["heads/two", "roberta/classifier"]:
        some = ["controls", "report"]
        cases.append(case("zero-shot", model, some, labels=LABELS, options=options))
        cases.append(case("zero-shot", model, some, labels=LABELS[:1]))
    return cases


def embedder_cases(root: Path) -> list[Json]:
    def save(name: str, after: list[Any], prompts: Json, **lengths: Any) -> str:
        first = parts.Transformer(str(root / "distilbert/base"), **lengths)
        for module in after:
            randomize(module)
        model = st.SentenceTransformer(modules=[first, *after], prompts=prompts)
        model.save(str(root / "embedders" / name), create_model_card=False)
        return f"embedders/{name}"

    prompts = {"query": "where is: ", "document": "about: ", "other": "This "}
    mean, normalize = parts.Pooling(8), parts.Normalize()
    modes = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
    lengths = {"query_length": 12, "document_length": 40}
    overridden = {"processing_kwargs": {"text": {"max_length": 20}}}
    cases = [
        case("embed", model, ANY, options=options)
        for model in [
            save("prompts", [mean, normalize], prompts, **lengths),
            save("overridden", [mean], prompts, **lengths, **overridden),
            save("unpooled", [parts.Pooling(8, modes, include_prompt=False)], prompts),
            save("cls", [parts.Pooling(8, "cls", include_prompt=False)], prompts),
        ]
        for options in [
            {"promptName": "query"},
            {"promptName": "document", "dimensions": 3},
            {"promptName": "other"},
            {"prompt": "the [SEP] moon "},
            {"prompt": "the ", "promptName": "query"},
        ]
    ]
    # encode_document means to fall back on this name, but always finds an empty "document".
    passage = save("passage", [mean], {"passage": "about: "})
    document = {"promptName": "document"}
    cases.append(
        case("embed", passage, ANY, options=document, name_in_python="passage")
    )
    nn = torch.nn
    for name, after in {
        "dense": [parts.Dense(8, 5)],
        "dense-wider": [parts.Dense(8, 300, False, nn.Identity()), normalize],
        "dense-residual": [
            normalize,
            parts.Dense(8, 8, activation_function=nn.GELU(), use_residual=True),
            parts.Dense(8, 6, activation_function=nn.ReLU(), use_residual=True),
        ],
    }.items():
        model = save(name, [mean, *after], {})
        cases.append(case("embed", model, ANY[:2]))
        cases.append(case("embed", model, ANY, options={"dimensions": 4}))
    return cases


def real_cases() -> list[Json]:
    names = "sentence-transformers/"
    sentiment = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    inference = "cross-encoder/nli-MiniLM2-L6-H768"
    squad = "distilbert/distilbert-base-cased-distilled-squad"
    few, passages = ["scripts", "controls", "report"], ["keeper", "keeper late"]
    multi = {"multiLabel": True, "template": "This text is about {}."}
    cases = [
        case("embed", names + "all-mpnet-base-v2", few),
        case("embed", names + "paraphrase-multilingual-MiniLM-L12-v2", NO_CONTROLS),
        case("embed", names + "distiluse-base-multilingual-cased-v2", few),
        case("embed", "FacebookAI/xlm-roberta-base", ["tide", "scripts", "report"]),
        case("embed", "FacebookAI/roberta-base", few),
        case(
            "embed",
            "answerdotai/ModernBERT-base",
            ["scripts", "controls", "keeper twice"],
        ),
        case("classify", sentiment, ANY),
        case("pairs", inference, ["tide", "keeper", "tide"]),
        case("zero-shot", inference, ["tide", *few], labels=LABELS),
        case(
            "zero-shot", inference, ["tide", "controls"], labels=LABELS, options=multi
        ),
        case(
            "entities", "dslim/bert-base-NER", ["names", "empty", *passages, "report"]
        ),
        case("answer", squad, ["who", *passages, "keeper twice"]),
        case("answer", squad, ["where", *passages]),
    ]
    return [c | {"real": True} for c in cases]


def compute(case: Json, source: str) -> Any:
    return None if case["task"] == "answer" else RUNNERS[case["task"]](source, case)


def write_cases(name: str, cases: list[Json], sources: list[str]) -> None:
    with ProcessPoolExecutor(3) as pool:
        results = pool.map(compute, cases, sources)
        answer_all(cases, sources)
        for c, want in zip(cases, results, strict=True):
            c.setdefault("want", want)
    lines = [json.dumps(line, separators=(",", ":")) for line in [TEXTS, *cases]]
    (TESTDATA / name).write_text("\n".join(lines) + "\n")


def write_small() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        cases = [c for family in FAMILIES for c in family_cases(root, family)]
        cases += head_cases(root) + embedder_cases(root)
        with zipfile.ZipFile(TESTDATA / "tasks.zip", "w") as archive:
            for path in sorted(root.rglob("*.*")):
                entry = zipfile.ZipInfo(path.relative_to(root).as_posix())
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
        for name, model in FOLDERS.items():
            shutil.copytree(root / model, TESTDATA / name, dirs_exist_ok=True)
        write_cases("tasks.jsonl", cases, [str(root / c["model"]) for c in cases])


def write_real() -> None:
    cases = real_cases()
    write_cases("tasks_real.jsonl", cases, [c["model"] for c in cases])


if __name__ == "__main__":
    write_small()
    write_real()
