// Command chatlora trains a LoRA adapter for a chat model, from a JSON Lines file of conversations.
//
//	go run ./examples/chatlora [FILE.jsonl]
//
// Each line is {"messages": [{"role": "user", "content": "…"}, {"role": "assistant", "content": "…"}]}.
// It writes a folder that "ebb chat --model" and Python's peft load. Ctrl-C saves and stops, and the
// same command then goes on from there.
package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/data"
	"github.com/ebbml/ebb/examples/internal/device"
	"github.com/ebbml/ebb/examples/internal/train"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/models/lora"
)

// sample has the answers of a harbour office that does not exist. A language model wrote them.
//
//go:embed sample.jsonl
var sample []byte

func main() { command().Main() }

type settings struct {
	rank, length int
	targets      []string
	merged       string
}

func command() train.Command {
	var c settings
	return train.Command{
		Name: "chatlora", Sample: sample, SampleName: "sample.jsonl",
		Defaults: train.Settings{Model: "HuggingFaceTB/SmolLM2-135M-Instruct", Out: "my-adapter", Epochs: 3, Batch: 4, LR: 1e-3},
		Flags: func(flags *pflag.FlagSet) {
			flags.IntVar(&c.rank, "rank", 8, "the rank of each update")
			flags.StringSliceVar(&c.targets, "targets", nil, "the `names` of the layers to adapt, such as q_proj,v_proj (default: all)")
			flags.IntVar(&c.length, "length", 1024, "the most tokens in a conversation, which bounds the memory")
			flags.StringVar(&c.merged, "merged", "", "a `folder` in which to also save the whole model, with the adapter merged in")
		},
		Train: func(ctx context.Context, r *train.Run) error { return run(ctx, r, c) },
	}
}

type conversation struct {
	Messages []message
	Tools    *json.RawMessage
}

// A message refuses keys that it does not know, such as tool_calls or weight, since leaving them
// out would teach the model something else.
type message chat.Message

func (m *message) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*chat.Message)(m)); err != nil {
		return fmt.Errorf(`a message has a "role" and a "content", both texts: %w`, err)
	}
	if m.Role = chat.Role(strings.ToLower(string(m.Role))); m.Content == "" && m.Calls == nil {
		return errors.New("a message has no content")
	}
	return nil
}

func (c settings) examples(template *chat.Template, record conversation) ([]generate.Example, error) {
	if record.Tools != nil && string(*record.Tools) != "[]" {
		return nil, errors.New("this example does not read tools")
	}
	messages := make([]chat.Message, len(record.Messages))
	for i, m := range record.Messages {
		messages[i] = chat.Message(m)
	}
	examples, err := template.Examples(messages, chat.Options{})
	for _, e := range examples {
		if len(e.IDs) > c.length {
			return nil, fmt.Errorf("the conversation has %d tokens, and --length is %d; raise that, or shorten it", len(e.IDs), c.length)
		}
	}
	return examples, err
}

func run(ctx context.Context, r *train.Run, c settings) error {
	conversations := data.JSONLines[conversation](r.File)
	if _, err := count(ctx, conversations); err != nil { // before any download
		return err
	} else if c.rank < 1 {
		return fmt.Errorf("--rank is %d, and must be at least 1", c.rank)
	}
	s, closeScope, err := device.NewScope(r.Device)
	if err != nil {
		return err
	}
	defer closeScope()
	repo, err := r.Open(ctx)
	if err != nil {
		return err
	}
	model, err := chat.LoadRepo(ctx, s, repo)
	if err != nil {
		return err
	}
	defer model.Close()
	adapter, err := lora.New(s, model, lora.Config{Rank: c.rank, Alpha: 2 * float64(c.rank), Targets: c.targets, Seed: r.Seed})
	if err != nil {
		return err
	}

	all := data.Map(conversations, func(record conversation) ([]generate.Example, error) { return c.examples(model.Template(), record) })
	n, err := count(ctx, all)
	if err != nil {
		return err
	}
	training, heldOut, err := train.Split(r, all, n)
	if err != nil {
		return err
	}
	before, err := score(ctx, s, model.Generator(), heldOut)
	if err != nil {
		return err
	}
	fmt.Fprintf(r.Stdout, "%d conversations; the held-out loss before training is %.4f\n", n, before)
	if err := train.Loop(ctx, s, r, adapter, training, func(s ebb.Scope, batch [][]generate.Example) ebb.Tensor {
		return generate.Loss(s, model.Generator(), slices.Concat(batch...))
	}); err != nil {
		return err
	}
	if err = adapter.Save(context.WithoutCancel(ctx), r.Out); err == nil && c.merged != "" {
		err = adapter.SaveMerged(ctx, c.merged)
	}
	if err != nil {
		return err
	}
	after, err := score(ctx, s, model.Generator(), heldOut)
	if err == nil {
		fmt.Fprintf(r.Stdout, "the held-out loss after training is %.4f\n", after)
		fmt.Fprintf(r.Stdout, "try it: go run ./cmd/ebb chat --model %q \"Who are you?\"\n", r.Out)
	}
	return err
}

// count computes every value, so that a bad record shows before training starts.
func count[T any](ctx context.Context, d data.Dataset[T]) (n int, err error) {
	for _, err := range d.Prefetch(ebb.Threads()).All(ctx) {
		if n++; err != nil {
			return 0, err
		}
	}
	return n, nil
}

// score returns the mean loss of the assistant's tokens.
func score(ctx context.Context, s ebb.Scope, model generate.Model, conversations data.Dataset[[]generate.Example]) (float64, error) {
	var sum, tokens float64
	loader := data.NewLoader(conversations)
	for s, examples := range loader.Steps(ctx, s) {
		for _, e := range examples {
			loss, _ := ebb.Item[float64](s.Cast(generate.Loss(s, model, []generate.Example{e}), ebb.Float64)) // an error ends the loop
			sum, tokens = sum+loss*float64(e.Targets()), tokens+float64(e.Targets())
		}
	}
	return sum / tokens, loader.Err()
}
