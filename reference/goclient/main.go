// Command goclient checks a running server with OpenAI's own Go client. It is a module of its own,
// so that ebb does not depend on that. serve/clients_test.go runs it, with the server's URL and token.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

const greeting, arguments = "Bonjour, marée 🌊", `{"town": "Brest"}`

var townSchema = map[string]any{
	"type": "object", "properties": map[string]any{"town": map[string]any{"enum": []string{"Brest"}}}, "required": []string{"town"},
}

func main() {
	log.SetFlags(log.Lshortfile)
	if len(os.Args) != 3 {
		log.Fatal("usage: goclient URL TOKEN")
	}
	service := openai.NewChatCompletionService(option.WithBaseURL(os.Args[1]+"/v1"), option.WithAPIKey(os.Args[2]), option.WithMaxRetries(0))
	whole := func(p openai.ChatCompletionNewParams) (*openai.ChatCompletion, error) {
		return service.New(context.Background(), p)
	}
	streamed := func(p openai.ChatCompletionNewParams) (*openai.ChatCompletion, error) {
		p.StreamOptions.IncludeUsage = openai.Bool(true)
		stream, sum := service.NewStreaming(context.Background(), p), openai.ChatCompletionAccumulator{}
		for stream.Next() {
			want(sum.AddChunk(stream.Current()), stream.Current().RawJSON())
		}
		return &sum.ChatCompletion, errors.Join(stream.Err(), stream.Close())
	}
	check(whole)
	check(streamed)
	fmt.Println("all passed")
}

func want(ok bool, got ...any) {
	if !ok {
		_ = log.Output(2, fmt.Sprintf("got %+v", got))
		os.Exit(1)
	}
}

func ask(model, text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: model, Temperature: openai.Float(0),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.DeveloperMessage("Be brief."), openai.UserMessage(text)},
	}
}

func check(create func(openai.ChatCompletionNewParams) (*openai.ChatCompletion, error)) {
	p := ask("greeter", "Hello.")
	p.N, p.Logprobs, p.TopLogprobs = openai.Int(2), openai.Bool(true), openai.Int(2)
	c, err := create(p)
	want(err == nil && len(c.Choices) == 2 && c.Usage.CompletionTokens == int64(2*len(greeting)+2), c, err)
	for _, choice := range c.Choices {
		scores := choice.Logprobs.Content
		want(choice.Message.Content == greeting && choice.FinishReason == "stop" && len(scores) == len(greeting) && len(scores[0].TopLogprobs) == 2, choice)
	}

	p = ask("caller", "What is the weather?")
	p.Tools = append(p.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "weather", Parameters: townSchema}))
	c, err = create(p)
	want(err == nil && c.Choices[0].FinishReason == "tool_calls" && len(c.Choices[0].Message.ToolCalls) == 2, c, err)
	p.Model, p.Messages = "greeter", append(p.Messages, c.Choices[0].Message.ToParam())
	for _, call := range c.Choices[0].Message.ToolCalls {
		want(call.Function.Name == "weather" && call.Function.Arguments == arguments, call)
		p.Messages = append(p.Messages, openai.ToolMessage("Rain.", call.ID))
	}
	c, err = create(p)
	want(err == nil && c.Choices[0].Message.Content == greeting, c, err)

	p = ask("greeter", "Name a town.")
	p.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
		JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "town", Schema: townSchema, Strict: openai.Bool(true)},
	}
	c, err = create(p)
	want(err == nil && strings.Join(strings.Fields(c.Choices[0].Message.Content), "") == `{"town":"Brest"}`, c, err)

	_, err = create(ask("greeter", strings.Repeat("tide ", 5000)))
	refusal, ok := errors.AsType[*openai.Error](err)
	want(ok && refusal.StatusCode == 400 && refusal.Code == "context_length_exceeded" && refusal.Param == "messages", err)
}
