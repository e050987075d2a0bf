package serve

import (
	"cmp"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/generate/schema"
)

const (
	maxVariablesBytes = 1 << 20
	// maxCompiledBytes is about the most that package schema makes of any text.
	maxCompiledBytes = 32 << 20
)

type chatRequest struct {
	generationFields
	toolFields
	Messages            raw             `json:"messages"`
	MaxCompletionTokens *int            `json:"max_completion_tokens"`
	Logprobs            bool            `json:"logprobs"`
	TopLogprobs         int             `json:"top_logprobs"`
	Format              *responseFormat `json:"response_format"`
	Effort              raw             `json:"reasoning_effort"`
	// Variables is not OpenAI's, but other servers have it under that name.
	Variables raw `json:"chat_template_kwargs"`

	// These change no result.
	Metadata         raw    `json:"metadata"`
	SafetyIdentifier string `json:"safety_identifier"`
	CacheKey         string `json:"prompt_cache_key"`

	// Some clients send these as null, or with a value that changes nothing. Only that is taken.
	Audio          raw `json:"audio"`
	FunctionCall   raw `json:"function_call"`
	Functions      raw `json:"functions"`
	Modalities     raw `json:"modalities"`
	Moderation     raw `json:"moderation"`
	Prediction     raw `json:"prediction"`
	CacheOptions   raw `json:"prompt_cache_options"`
	CacheRetention raw `json:"prompt_cache_retention"`
	Tier           raw `json:"service_tier"`
	Store          raw `json:"store"`
	Verbosity      raw `json:"verbosity"`
	WebSearch      raw `json:"web_search_options"`
}

// nesting leaves room for schemas, and for the messages of a long conversation.
func (*chatRequest) nesting() nesting { return nesting{depth: 128, members: 100_000} }

func (r *chatRequest) check() error {
	limit := valueOr(cmp.Or(r.MaxCompletionTokens, r.MaxTokens), 1)
	switch {
	case limit < 1:
		return invalidf(r.limitName(), `%q is %d, and must be at least 1`, r.limitName(), limit)
	case valueOr(r.MaxTokens, limit) != limit:
		return invalidf("max_tokens", `"max_tokens" and "max_completion_tokens" differ; give one of them`)
	case r.TopLogprobs < 0 || r.TopLogprobs > maxLogprobs:
		return invalidf("top_logprobs", `"top_logprobs" is %d, and must be from 0 to %d`, r.TopLogprobs, maxLogprobs)
	case r.TopLogprobs > 0 && !r.Logprobs:
		return invalidf("top_logprobs", `"top_logprobs" needs "logprobs" to be true`)
	case len(r.Variables) > maxVariablesBytes:
		return invalidf("chat_template_kwargs", `"chat_template_kwargs" has %d bytes, and the limit is %d`, len(r.Variables), maxVariablesBytes)
	}
	return cmp.Or(r.checkStreaming(),
		r.Audio.only("audio"), r.FunctionCall.only("function_call", `"none"`), r.Functions.only("functions", `[]`),
		r.Modalities.only("modalities", `["text"]`), r.Moderation.only("moderation"), r.Prediction.only("prediction"),
		r.CacheOptions.only("prompt_cache_options"), r.CacheRetention.only("prompt_cache_retention", `"in_memory"`),
		r.Effort.only("reasoning_effort", `"none"`), r.Tier.only("service_tier", `"auto"`, `"default"`), r.Store.only("store", "false"),
		r.Verbosity.only("verbosity", `"medium"`), r.WebSearch.only("web_search_options"))
}

// only refuses a parameter, unless it is null or one of some values, which are given with no white space.
func (r raw) only(param string, values ...string) error {
	if r == nil {
		return nil
	}
	const longest = 256
	if v := jsontext.Value(slices.Clone(r[:min(len(r), longest)])); v.Compact() == nil && slices.Contains(values, string(v)) {
		return nil
	}
	return unsupported(param)
}

func (r *chatRequest) limitName() string {
	if r.MaxCompletionTokens == nil {
		return "max_tokens"
	}
	return "max_completion_tokens"
}

// options follows check. It leaves out the search, which differs between choices.
func (r *chatRequest) options(x *exchange) (o chat.Options, err error) {
	if o.Request, err = r.request(); err != nil {
		return o, err
	}
	o.MaxTokens, o.LogProbs, o.Alternatives = valueOr(cmp.Or(r.MaxCompletionTokens, r.MaxTokens), 0), r.Logprobs, r.TopLogprobs
	var variables map[string]jsontext.Value
	if err := r.Variables.decode("chat_template_kwargs", &variables); err != nil {
		return o, err
	}
	o.Variables, o.NoThinking = map[string]any{}, r.Effort != nil
	for name, value := range variables {
		// Text keeps the order of an object's members, but package chat must see that thinking is off.
		if o.Variables[name] = value; value.Kind() == 'f' {
			o.Variables[name] = false
		}
	}
	if err := r.addTools(&o); err != nil {
		return o, err
	}
	source, err := r.Format.source()
	if err != nil {
		return o, err
	}
	compiled := compiledBytes(source)
	for _, tool := range o.Tools {
		if tool.Strict || o.ToolChoice == chat.MustCall {
			compiled += compiledBytes(raw(tool.Parameters))
		}
	}
	if err := x.hold(min(compiled, maxCompiledBytes)); err != nil || source == nil {
		return o, err
	}
	if o.Schema, err = schema.Parse(source); errors.Is(err, errors.ErrUnsupported) {
		return o, unsupportedValue("response_format", "%.1000v", err)
	} else if err != nil {
		return o, invalidf("response_format", "%.1000v", err)
	}
	return o, nil
}

// compiledBytes estimates a compiled schema, which has an expression or two for each token of its
// JSON, and for each byte of a pattern.
func compiledBytes(source raw) int {
	const each = 256
	bytes, isPattern := len(source), false
	for dec := source.decoder(); bytes < maxCompiledBytes; bytes += each {
		token, err := dec.ReadToken()
		if err != nil {
			break
		}
		if isPattern {
			bytes += each * len(token.String())
		}
		isPattern = token.String() == "pattern"
	}
	return bytes
}

type responseFormat struct {
	Type   string `json:"type"`
	Schema *struct {
		Schema raw `json:"schema"`
		// These change nothing, since every schema is enforced.
		Name        string `json:"name"`
		Description string `json:"description"`
		Strict      bool   `json:"strict"`
	} `json:"json_schema"`
}

// source returns the schema that a reply must follow, or nil.
func (f *responseFormat) source() ([]byte, error) {
	switch {
	case f == nil:
		return nil, nil
	case f.Type != "text" && f.Type != "json_object" && f.Type != "json_schema":
		return nil, unsupportedValue("response_format/type", `"response_format/type" is %.40q, and must be "text", "json_object" or "json_schema"`, f.Type)
	case (f.Type == "json_schema") != (f.Schema != nil):
		return nil, invalidf("response_format/json_schema", `"response_format" must have a "json_schema" if that is its type, and not otherwise`)
	case f.Type == "text":
		return nil, nil
	case f.Schema == nil || f.Schema.Schema == nil:
		return []byte(`{"type": "object"}`), nil
	}
	return f.Schema.Schema, nil
}
