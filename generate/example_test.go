package generate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/gpt2"
)

// exampleModel loads a toy with random weights. For real text, open
// "openai-community/gpt2" and use package tokenizer.
func exampleModel(s ebb.Scope) *gpt2.Model {
	repo, err := hub.Open(context.Background(), "../models/gpt2/testdata/tiny")
	if err != nil {
		log.Fatal(err)
	}
	model, err := gpt2.Load(context.Background(), s, repo)
	if err != nil {
		log.Fatal(err)
	}
	return model
}

func ExampleRun() {
	s := ebb.NewScope()
	defer s.Close()

	results, err := generate.Run(context.Background(), s, exampleModel(s), [][]int{{39, 72}}, generate.Options{
		Search:    generate.Contrastive{TopK: 4, PenaltyAlpha: 0.6},
		MaxTokens: 3,
		Stream: func(_, token int) error {
			_, err := fmt.Println("token", token)
			return err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Tokens, results[0].Stop)
	// Output:
	// token 9
	// token 82
	// token 118
	// [9 82 118] token limit
}

// A server gives each request a reservation, so that under load requests wait
// for memory and none fails half way.
func ExampleMemory() {
	ctx := context.Background()
	server := ebb.NewScope(ebb.WithBudget(1 << 20))
	defer server.Close()
	model := exampleModel(server)

	prompts, opts := [][]int{{39, 72}}, generate.Options{MaxTokens: 5}
	bytes, err := generate.Memory(model, prompts, opts)
	if err != nil {
		log.Fatal(err)
	}
	request := server.Child(ebb.WithContext(ctx), ebb.WithReservation(bytes))
	defer request.Close()
	results, err := generate.Run(ctx, request, model, prompts, opts)
	fmt.Println(results, err)
	// Output: [{[69 9 82 9 118] token limit}] <nil>
}

// A counter predicts the digit after the last one. It has no attention, and so no layers.
type counter struct{}

func (counter) Spec() generate.Spec {
	return generate.Spec{Vocabulary: 10, Context: 100, Width: 10, EndTokens: []int{9}}
}

func (counter) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	return s.OneHot(ebb.Float32, in.IDs, 10)
}

func (counter) Head(s ebb.Scope, hidden ebb.Tensor) ebb.Tensor { return s.Roll(hidden, -1, 1) }

func ExampleModel() {
	s := ebb.NewScope()
	defer s.Close()
	fmt.Println(generate.Run(context.Background(), s, counter{}, [][]int{{4, 5}, {7}}, generate.Options{}))
	// Output: [{[6 7 8 9] end of text} {[8 9] end of text}] <nil>
}
