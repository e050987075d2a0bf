package generate

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ebbml/ebb/tokenizer"
)

const (
	maxAlternatives = 256
	// maxPenalty keeps a penalty, times any count of tokens, within a Float32.
	maxPenalty = 1e6
)

// A Request asks a [Scheduler] to continue one prompt. Only Prompt is required.
type Request struct {
	Prompt []int
	// Search chooses the tokens. Nil means the model's own search, or else [Greedy].
	Search Search
	// MaxTokens is the most tokens to add. 0 means the model's own limit, if it has one.
	MaxTokens int
	// EndTokens end the text, as those of the model do.
	EndTokens []int

	// Tokenizer, unless it is nil, gives [Token.Text] and [Completion.Text].
	Tokenizer *tokenizer.Tokenizer
	// Stop ends the text just before the first of these strings, or of the model's own,
	// wherever the boundaries of tokens fall. It needs a Tokenizer.
	Stop []string

	// The next five change the logits, in this order, before the search sees them.

	// Bias is added to the logits of its tokens. -Inf bans a token.
	Bias map[int]float64
	// RepetitionPenalty, unless it is 0, replaces [Settings.RepetitionPenalty]. 1 disables it.
	RepetitionPenalty float64
	// PresencePenalty is taken from the logit of each token that has been generated, and
	// FrequencyPenalty is taken once for each time. The prompt does not count.
	PresencePenalty, FrequencyPenalty float64
	// Hook, unless it is nil, is called once before each token is chosen, with the new
	// tokens so far. It may change logits, and set one to -Inf to ban its token. It must not
	// change generated, nor keep logits. Its error or panic fails this request alone, but
	// all requests wait while it runs. [Beam] search takes no hook.
	Hook func(generated []int, logits []float32) error

	// LogProbs asks for [Token.LogProb]. Alternatives, up to 256, asks for that and for
	// so many [Token.Alternatives]. [Beam] search gives neither.
	LogProbs     bool
	Alternatives int
}

// newSequence checks a request, and keeps no reference to its slices or its map. Errors call
// the prompt by the given name.
func newSequence(spec *Spec, r Request, name string, row int) (q *sequence, err error) {
	own := &spec.Settings
	for _, search := range []Search{own.Search, Greedy{}} {
		if r.Search == nil {
			r.Search = search
		}
	}
	r.RepetitionPenalty = cmp.Or(r.RepetitionPenalty, own.RepetitionPenalty, 1)
	r.LogProbs = r.LogProbs || r.Alternatives > 0
	r.Stop = slices.Concat(own.Stop, r.Stop)
	if err := cmp.Or(r.check(spec), checkPrompt(spec, r.Prompt, name), r.Search.Validate()); err != nil {
		return nil, err
	}
	// The text of a short reply then needs no second copy of the prompt.
	text := append(make([]int, 0, len(r.Prompt)+pageSlots), r.Prompt...)
	r.Prompt, r.Bias = slices.Clip(text), maps.Clone(r.Bias)
	r.EndTokens = slices.Concat(spec.EndTokens, r.EndTokens)

	q = &sequence{Request: r, spec: spec, branches: []*branch{{text: text}}, beams: 1}
	q.limit, q.atLimit = spec.Context-len(r.Prompt), EndOfContext
	asked := cmp.Or(r.MaxTokens, own.MaxTokens)
	if asked == 0 && own.MaxLength > 0 {
		if asked = own.MaxLength - len(r.Prompt); asked <= 0 {
			return nil, invalidf("%s has %d tokens, and the model's max_length is %d; give a token limit of your own", name, len(r.Prompt), own.MaxLength)
		}
	}
	if 0 < asked && asked <= q.limit {
		q.limit, q.atLimit = asked, TokenLimit
	}
	if q.limit == 0 {
		q.result.Stop = EndOfContext
		q.ended.Store(true)
	}
	if r.Tokenizer != nil {
		q.text = newTextStream(r.Tokenizer, r.Prompt, r.Stop)
	}
	q.search, err = r.Search.begin(q, row)
	return q, err
}

func (r *Request) check(spec *Spec) error {
	switch {
	case r.MaxTokens < 0:
		return invalidf("the token limit is %d, and cannot be negative", r.MaxTokens)
	case len(r.Stop) > 0 && r.Tokenizer == nil:
		return invalidf("the stop string %q needs a tokenizer", r.Stop[0])
	case !(math.Abs(r.PresencePenalty) <= maxPenalty):
		return invalidf("the presence penalty is %v, and must be from -1e6 to 1e6", r.PresencePenalty)
	case !(math.Abs(r.FrequencyPenalty) <= maxPenalty):
		return invalidf("the frequency penalty is %v, and must be from -1e6 to 1e6", r.FrequencyPenalty)
	case r.Alternatives < 0 || r.Alternatives > maxAlternatives:
		return invalidf("there are %d alternatives, and a token takes 0 to %d", r.Alternatives, maxAlternatives)
	}
	for _, id := range slices.Concat(r.EndTokens, slices.Sorted(maps.Keys(r.Bias))) {
		if id < 0 || id >= spec.Vocabulary {
			return invalidf("the end token or biased token %d is outside the model's vocabulary of %d", id, spec.Vocabulary)
		}
		if bias := r.Bias[id]; !(bias <= maxPenalty) {
			return invalidf("the bias of token %d is %v, and must be at most 1e6", id, bias)
		}
	}
	return cmp.Or(checkRepetitionPenalty(r.RepetitionPenalty), checkStops(r.Stop))
}

func checkPrompt(spec *Spec, prompt []int, name string) error {
	if len(prompt) == 0 {
		return invalidf("%s is empty", name)
	}
	if len(prompt) > spec.Context {
		message := fmt.Sprintf("%s has %d tokens, which is longer than the model's context of %d", name, len(prompt), spec.Context)
		return &refusal{message, []error{ErrInvalid, ErrTooLong}}
	}
	for _, id := range prompt {
		if id < 0 || id >= spec.Vocabulary {
			return invalidf("%s has token %d, which is outside the model's vocabulary of %d", name, id, spec.Vocabulary)
		}
	}
	return nil
}
