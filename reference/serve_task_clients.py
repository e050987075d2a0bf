"""Checks a running server with the real cohere and huggingface_hub packages.

serve/clients_test.go runs it, with the server's URL and token as its arguments. The
values for "rank", "embed" and "vit" are those of sentence-transformers and transformers.
"toy" is the test's own model, whose answers can be worked out here.
"""

import json
import sys
from pathlib import Path
from typing import Any

import cohere
import huggingface_hub
import numpy as np
from huggingface_hub.errors import HfHubHTTPError
from serve_clients import refusal

ROOT = Path(__file__).parent.parent
BERT = json.loads((ROOT / "models/bert/testdata/expected.json").read_bytes())
PICTURES = (ROOT / "models/vit/testdata/folders.jsonl").read_bytes().splitlines()
VIT = json.loads(PICTURES[1])["want"]
hub: Any = huggingface_hub  # its versions differ in their annotations


def near(got: Any, want: Any) -> None:
    np.testing.assert_allclose(got, want, atol=1e-4)


def check_cohere(url: str, token: str) -> None:
    reranker, query = BERT["rerankers"][0], BERT["pairs"][0]["query"]
    places = [i for i, pair in enumerate(BERT["pairs"]) if pair["query"] == query]
    documents = [BERT["pairs"][i]["passage"] for i in places]
    scores = [reranker["values"][i][0] for i in places]
    request = {"model": "rank", "query": query, "documents": documents}

    first: Any = cohere.Client(token, base_url=url)
    second: Any = cohere.ClientV2(token, base_url=url)
    for result in (
        first.rerank(**request),
        second.rerank(**request, max_tokens_per_doc=4096),
    ):
        type(result).model_validate(result.dict())  # the client itself is lenient
        order = [r.index for r in result.results]
        assert order == reranker["ranking"], order
        near([r.relevance_score for r in result.results], [scores[i] for i in order])
        assert result.meta.tokens.input_tokens > 0

    objects = [{"text": text, "id": str(i)} for i, text in enumerate(documents)]
    (best,) = first.rerank(
        model="rank", query=query, documents=objects, top_n=1, return_documents=True
    ).results
    assert best.document.dict() == objects[reranker["ranking"][0]], best

    wrong = request | {"model": "embed"}
    refusal(cohere.BadRequestError, "/v1/embeddings", lambda: second.rerank(**wrong))
    stranger: Any = cohere.ClientV2("wrong", base_url=url)
    refusal(cohere.UnauthorizedError, "token", lambda: stranger.rerank(**request))


def check_hub(url: str, token: str) -> None:
    def at(path: str) -> Any:
        return hub.InferenceClient(f"{url}/models/{path}", token=token)

    error = HfHubHTTPError
    texts, embedder = BERT["texts"], BERT["embedders"][0]
    for path in ("embed", "embed/embed", "embed/pipeline/feature-extraction"):
        near(at(path).feature_extraction(texts, truncate=True), embedder["values"])
    refusal(error, "truncate", lambda: at("embed").feature_extraction(texts))

    photo = ROOT / "models/resnet/testdata/photos" / VIT["file"]
    labels = at("vit").image_classification(photo)  # sent as it is
    assert [e.label for e in labels] == VIT["labels"], labels
    near([e.score for e in labels], VIT["probabilities"])
    labels = at("vit").image_classification(photo, top_k=2, function_to_apply="none")
    near([e.score for e in labels], VIT["logits"][:2])

    text = "🌊 Zoë in Köln"
    labels = at("toy/pipeline/text-classification").text_classification(text)
    assert [(e.label, e.score) for e in labels] == [("long", 0.75), ("short", 0.25)]
    (label,) = at("toy").zero_shot_classification(text, ["x", "y"], multi_label=True)
    assert (label.label, label.score) == ("[x y] { true}", 1), label

    finder = at("toy/pipeline/token-classification")
    entities = finder.token_classification(text, aggregation_strategy="first")
    found = [(e.entity_group, e.word, text[e.start : e.end]) for e in entities]
    assert found == [("LOC", "Köln", "Köln"), ("PER", "Zoë", "Zoë")], found
    refusal(error, "stride", lambda: finder.token_classification(text, stride=8))

    answer = at("toy/pipeline/question-answering").question_answering("Köln", text)
    assert answer.answer == text[answer.start : answer.end] == "Köln", answer
    refusal(
        error,
        "/v1/rerank",
        lambda: at("rank/pipeline/question-answering").question_answering("a", "b"),
    )


if __name__ == "__main__":
    check_cohere(*sys.argv[1:])
    check_hub(*sys.argv[1:])
    print("all passed")
