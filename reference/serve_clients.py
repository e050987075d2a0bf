"""Checks a running server with the real tritonclient and openai packages.

serve/clients_test.go runs it, with the server's URL and token as its arguments.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import openai
import tritonclient.http as triton
from tokenizers import Tokenizer
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROOT = Path(__file__).parent.parent
BERT = json.loads((ROOT / "models/bert/testdata/expected.json").read_bytes())
TEXTS, EMBEDDER = BERT["texts"], BERT["embedders"][0]
GREEDY = json.loads((ROOT / "generate/testdata/searches_tiny.json").read_bytes())[0]


def refusal(kind: type[Exception], cause: str, call: Callable[[], object]) -> Any:
    try:
        call()
    except kind as error:
        assert cause in str(error), error
        return error
    raise AssertionError(f"no {kind.__name__} with {cause!r}")


def tensor(name: str, values: Any, binary: bool) -> Any:
    given = triton.InferInput(name, values.shape, np_to_triton_dtype(values.dtype))
    return given.set_data_from_numpy(values, binary_data=binary)


def check_triton(url: str, token: str) -> None:
    client = triton.InferenceServerClient(url.removeprefix("http://"), concurrency=4)
    auth = {"Authorization": f"Bearer {token}"}
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("embed", "1", headers=auth)
    assert not client.is_model_ready("absent", headers=auth)
    assert "binary_tensor_data" in client.get_server_metadata(auth)["extensions"]
    ports = client.get_model_metadata("lookup", headers=auth)["inputs"]
    assert ports[0] == {"name": "x", "datatype": "FP32", "shape": [-1, 2]}, ports

    def infer(model: str, inputs: list[Any], **more: Any) -> Any:
        return client.infer(model, inputs, headers=dict(auth), **more)

    random = np.random.default_rng(1)
    integers = [np.uint8, np.int8, np.int32, np.int64]
    floats = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
    for binary in (True, False):
        for dtype in [np.bool_, *integers, *floats]:
            if dtype is ml_dtypes.bfloat16 and not binary:
                continue  # the client refuses that itself
            x = np.maximum(random.uniform(-50, 100, (3, 70, 200)), 0).astype(dtype)
            wanted = [triton.InferRequestedOutput("y", binary_data=binary)]
            name = np_to_triton_dtype(x.dtype)
            y = infer(name, [tensor("x", x, binary)], outputs=wanted).as_numpy("y")
            assert y.dtype == x.dtype and np.array_equal(y, x), (name, binary)

        x, rows = random.normal(size=(5, 2)).astype(np.float32), np.array([4, 0, 4])
        inputs = [tensor("rows", rows, True), tensor("x", x, binary)]
        result = infer("lookup", inputs, request_id="marée")
        assert result.get_response()["id"] == "marée"
        assert np.array_equal(result.as_numpy("taken"), x[rows])
        assert np.array_equal(result.as_numpy("transposed"), x.T)

        texts = [tensor("text", np.array(TEXTS, dtype=object), binary)]
        calls = [client.async_infer("embed", texts, headers=dict(auth)) for _ in "1234"]
        for result in (call.get_result() for call in calls):
            vectors = result.as_numpy("embedding")
            np.testing.assert_allclose(vectors, EMBEDDER["values"], atol=1e-4)
            assert result.as_numpy("truncated").tolist() == EMBEDDER["truncated"]

    error, small = InferenceServerException, [tensor("x", x, True)]
    large = [tensor("x", np.zeros(5 << 20, np.float32), True)]
    refusal(error, "[401]", lambda: client.infer("FP32", small))
    refusal(error, "[404] there is no model", lambda: infer("absent", small))
    refusal(error, "must be FP64", lambda: infer("FP64", small))
    refusal(error, "[413]", lambda: infer("FP32", large))
    refusal(error, "priority", lambda: infer("FP32", small, priority=1))
    gzip = {"request_compression_algorithm": "gzip"}
    refusal(error, "[415]", lambda: infer("FP32", small, **gzip))
    refusal(error, "not supported", lambda: client.load_model("a", headers=auth))
    assert np.array_equal(infer("FP32", small).as_numpy("y"), x)


def check_embeddings(client: Any) -> None:
    tokenizer = Tokenizer.from_file(
        str(ROOT / "models/bert/testdata/embedder/tokenizer.json")
    )
    tokenizer.enable_truncation(EMBEDDER["limit"])
    tokenizer.encode_special_tokens = True  # a text that spells [SEP] stays text
    ids = [tokenizer.encode(text).ids for text in TEXTS]
    # With no format, the client asks for base64 and decodes it.
    for more in ({}, {"encoding_format": "float"}):
        for given in (TEXTS, ids):
            result = client.embeddings.create(model="embed", input=given, **more)
            vectors = [item.embedding for item in result.data]
            np.testing.assert_allclose(vectors, EMBEDDER["values"], atol=1e-4)
            assert result.usage.prompt_tokens == sum(map(len, ids))


def check_completions(client: Any) -> None:
    tokenizer = Tokenizer.from_file(
        str(ROOT / "models/gpt2/testdata/tiny/tokenizer.json")
    )
    prompts = [tokenizer.decode(ids) for ids in GREEDY["prompts"]]
    wanted = [tokenizer.decode(ids) for ids in GREEDY["tokens"]]
    request = {"model": "gpt", "max_tokens": GREEDY["max_tokens"], "temperature": 0}

    result = client.completions.create(prompt=prompts, **request)
    type(result).model_validate(result.to_dict())  # the client itself is lenient
    assert [choice.text for choice in result.choices] == wanted
    assert {choice.finish_reason for choice in result.choices} == {"stop", "length"}
    assert result.usage.completion_tokens == sum(map(len, GREEDY["tokens"]))

    *chunks, last = client.completions.create(
        prompt=prompts, stream=True, stream_options={"include_usage": True}, **request
    )
    texts = [""] * len(prompts)
    for chunk in chunks:
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == wanted and len(chunks) > 2 * len(prompts)
    assert last.usage.prompt_tokens_details.cached_tokens > 0
    last.usage.prompt_tokens_details = result.usage.prompt_tokens_details
    assert last.choices == [] and last.usage == result.usage

    stop = wanted[0][8:10]
    result = client.completions.create(prompt=prompts[0], stop=[stop], n=2, **request)
    assert [choice.text for choice in result.choices] == [wanted[0].split(stop)[0]] * 2


def check_openai(url: str, token: str) -> None:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=token, max_retries=0)
    assert {"embed", "gpt"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve("gpt").id == "gpt"
    check_embeddings(client)
    check_completions(client)

    create, stranger = client.completions.create, client.copy(api_key="wrong")
    refusal(openai.AuthenticationError, "token", stranger.models.list)
    error = refusal(openai.NotFoundError, "", lambda: create(model="no", prompt="a"))
    assert error.code == "model_not_found"
    error = refusal(
        openai.BadRequestError, "", lambda: create(model="gpt", prompt="a", suffix="b")
    )
    assert (error.param, error.code) == ("suffix", "unsupported_parameter")


if __name__ == "__main__":
    check_triton(*sys.argv[1:])
    check_openai(*sys.argv[1:])
    print("all passed")
