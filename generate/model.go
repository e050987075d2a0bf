package generate

import "github.com/ebbml/ebb"

// A Model is a decoder that predicts the next token. It keeps no state between
// calls, so one Model serves many generations at once.
type Model interface {
	// Spec returns the model's sizes.
	Spec() Spec
	// Hidden returns the last hidden states, Float32 [batch, time, width].
	Hidden(s ebb.Scope, in Input) ebb.Tensor
	// Head maps hidden states [..., width] to logits, Float32 [..., vocabulary].
	Head(s ebb.Scope, hidden ebb.Tensor) ebb.Tensor
}

// A Spec is what a search must know about a [Model].
type Spec struct {
	// Vocabulary is the number of token ids.
	Vocabulary int
	// Context is the most tokens in a prompt and its continuation together.
	Context int
	// EndTokens lists the ids that end a text.
	EndTokens []int
	// Layers is the number of attention layers, and Width that of a hidden state.
	Layers, Width int
	// CacheBytes is the size of one token's keys and values in all the layers.
	CacheBytes int64
	// WorkBytes is the most that Hidden holds at once for each token it is given.
	WorkBytes int64
	// Settings says how the model is meant to generate.
	Settings Settings
}

// An Input is some new tokens for [Model.Hidden]. Only IDs is required.
//
// A model should call [Input.Attend] in each layer, and use Positions. It is then given the
// tokens of many sequences at once, packed as [1, tokens]. A model that calls Past and uses
// Mask itself is given one sequence at a time, and a copy of its keys and values.
type Input struct {
	// IDs holds the tokens, [batch, time].
	IDs ebb.Tensor
	// Positions holds each token's place in its text, and broadcasts to IDs. The
	// zero Tensor means 0, 1, 2 and so on.
	Positions ebb.Tensor
	// Mask is true where a token may see a key, and broadcasts to [batch, time,
	// keys]. Whatever it says, no token sees a later one.
	Mask ebb.Tensor
	// Past, unless it is nil, takes one layer's keys and values for the new tokens,
	// and returns them after those of the earlier tokens. All are time-major:
	// [time, batch, heads, width]. The results last at least as long as s.
	Past func(s ebb.Scope, layer int, keys, values ebb.Tensor) (allKeys, allValues ebb.Tensor)

	// pass is nil unless the input comes from a search.
	pass *pass
}
