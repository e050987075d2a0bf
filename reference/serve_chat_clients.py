"""Checks a running server's chat route with the real openai package.

serve/clients_test.go runs it, with the server's URL and token as its arguments.
Its models "greeter" and "caller" always give the same replies.
"""

import sys
from typing import Any, Literal

import openai
import pydantic
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from serve_clients import refusal

GREETING = "Bonjour, marée 🌊"
HELLO = [{"role": "user", "content": [{"type": "text", "text": "Hello."}]}]


class Weather(pydantic.BaseModel):  # type: ignore[misc]
    """Today's weather."""

    town: Literal["Brest", "Cork"]


class Forecast(pydantic.BaseModel):  # type: ignore[misc]
    places: list[Weather] = pydantic.Field(min_length=1, max_length=2)
    rain: bool | None
    days: int = pydantic.Field(ge=1, le=9)


def check_replies(chat: Any) -> None:
    request = {"model": "greeter", "messages": HELLO, "n": 2, "temperature": 0}
    request |= {"logprobs": True, "top_logprobs": 2}
    whole = chat.create(**request)
    ChatCompletion.model_validate(whole.to_dict())  # the client itself is lenient
    with chat.stream(stream_options={"include_usage": True}, **request) as stream:
        for event in stream:
            if event.type == "chunk":
                ChatCompletionChunk.model_validate(event.chunk.to_dict())
        summed = stream.get_final_completion()
    for result in (whole, summed):
        assert [choice.message.content for choice in result.choices] == [GREETING] * 2
        scores = result.choices[1].logprobs.content
        assert b"".join(bytes(score.bytes) for score in scores).decode() == GREETING
        assert result.usage.completion_tokens == 2 * (len(scores) + 1)
    assert summed.usage.prompt_tokens_details.cached_tokens > 0


def check_tools(chat: Any) -> None:
    tool = openai.pydantic_function_tool(Weather, name="weather")
    request = {"model": "caller", "messages": HELLO, "tools": [tool], "temperature": 0}
    ChatCompletion.model_validate(chat.create(**request).to_dict())
    with chat.stream(**request) as stream:
        summed = stream.get_final_completion()
    for result in (chat.create(**request), chat.parse(**request), summed):
        (choice,) = result.choices
        assert choice.finish_reason == "tool_calls" and not choice.message.content
        assert choice.message.reasoning_content == "Rain?"
        history = [*HELLO, choice.message]
        for call in choice.message.tool_calls:
            assert Weather.model_validate_json(call.function.arguments).town == "Brest"
            history.append({"role": "tool", "tool_call_id": call.id, "content": "Wet."})
        assert len(history) == 4
        later = chat.create(**request | {"model": "greeter", "messages": history})
        assert later.choices[0].message.content == GREETING


def check_formats(chat: Any) -> None:
    result = chat.parse(
        model="greeter", messages=HELLO, response_format=Forecast, n=4, seed=1
    )
    assert [type(choice.message.parsed) for choice in result.choices] == [Forecast] * 4


def check_parameters(chat: Any) -> None:
    def create(**more: Any) -> Any:
        return chat.create(model="greeter", messages=HELLO, extra_body=more)

    # The client's types are generated from OpenAI's specification.
    names = CompletionCreateParamsBase.__annotations__.keys() - {"model", "messages"}
    assert create(**dict.fromkeys(names)).choices[0].message.content == GREETING

    bad, long = openai.BadRequestError, [{"role": "user", "content": "tide " * 5000}]
    error = refusal(bad, "", lambda: create(messages=long))
    assert (error.param, error.code) == ("messages", "context_length_exceeded")
    error = refusal(bad, "", lambda: create(web_search_options={}))
    assert (error.param, error.code) == ("web_search_options", "unsupported_parameter")
    refusal(bad, "no chat template", lambda: create(model="gpt"))


if __name__ == "__main__":
    url, token = sys.argv[1:]
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=token, max_retries=0)
    for check in (check_replies, check_tools, check_formats, check_parameters):
        check(client.chat.completions)
    print("all passed")
