// Package task says what models can do. Each task is an interface with typed results. Package
// models loads a model for a task by its name, and package serve serves any value that
// implements one, which may be your own.
//
// Every method is safe for concurrent use, takes any number of inputs, and stops when its
// context ends. If only some inputs fail, the error is an *infer.BatchError that says which,
// and the other results are good. Close frees the model before the scope that loaded it closes.
package task

import (
	"context"
	"errors"
	"image"
	"io"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/tokenizer"
)

// ErrInvalid marks an error as the fault of an input or an option, such as the name of a prompt
// that the model lacks. Package serve answers such an error with status 400 rather than 500.
var ErrInvalid = errors.New("invalid input")

// An Embedder turns texts into vectors.
type Embedder interface {
	Embed(ctx context.Context, texts []string, opts EmbedOptions) ([]Embedding, error)
	io.Closer
}

// A TokenEmbedder also embeds texts that its own tokenizer has turned into ids, with the tokens
// that go around a text. It adds no prompt to them.
type TokenEmbedder interface {
	Embedder
	EmbedTokens(ctx context.Context, texts [][]int, opts EmbedOptions) ([]Embedding, error)
}

// An ImageEmbedder turns images into vectors.
type ImageEmbedder interface {
	EmbedImages(ctx context.Context, images []image.Image, opts EmbedOptions) ([]Embedding, error)
	io.Closer
}

// EmbedOptions adjust embeddings. The zero value gives what the model's own files ask for.
type EmbedOptions struct {
	// PromptName chooses one of the model's prompts, such as [Query] or [Document].
	PromptName string
	// Prompt is a text to put before each input, in place of the model's prompts.
	Prompt string
	// Dimensions, unless it is 0, keeps only so many values at the start of each vector. If the
	// model gives vectors of length 1, the shorter ones have length 1 too.
	Dimensions int
}

// The names of the prompts for search. A model that has no such prompts accepts them too.
const (
	Query    = "query"
	Document = "document"
)

// An Embedding is the vector of a text or an image.
type Embedding struct {
	Vector []float32
	Usage
}

// Usage says how much of a text a model read.
type Usage struct {
	Tokens    int  // with those that the model puts around the text
	Truncated bool // the text was over the model's limit, and was cut
}

// A Reranker orders passages by how well they answer a query.
type Reranker interface {
	// Rank returns a match for each passage, best first. A passage's score does not depend
	// on the other passages, so a long list may be ranked in parts.
	Rank(ctx context.Context, query string, passages []string) ([]Match, error)
	io.Closer
}

// A Match is a passage in a ranking.
type Match struct {
	Index int     // its place in the list that was ranked
	Score float32 // greater for a better answer, on the model's own scale
	Logit float32 // the score before the model's activation
	Usage
}

// A Classifier gives texts the labels that it was trained on.
type Classifier interface {
	Classify(ctx context.Context, texts []string) ([]Classification, error)
	io.Closer
}

// A PairClassifier labels pairs of texts, such as a premise and a hypothesis. The classifiers
// that package models loads are pair classifiers too.
type PairClassifier interface {
	ClassifyPairs(ctx context.Context, pairs [][2]string) ([]Classification, error)
	io.Closer
}

// A ZeroShotClassifier gives texts labels that the caller chooses.
type ZeroShotClassifier interface {
	ClassifyAs(ctx context.Context, texts, labels []string, opts ZeroShotOptions) ([]Classification, error)
	io.Closer
}

// ZeroShotOptions adjust zero-shot classification.
type ZeroShotOptions struct {
	// Template is the hypothesis, with {} for the label. The default is "This example is {}."
	Template string
	// MultiLabel scores each label by itself, so that the probabilities need not add up to 1.
	MultiLabel bool
}

// An ImageClassifier gives images the labels that it was trained on.
type ImageClassifier interface {
	ClassifyImages(ctx context.Context, images []image.Image) ([]Classification, error)
	io.Closer
}

// A Classification has a score for every label, best first.
type Classification struct {
	Scores []Score
	Usage
}

// A Score says how likely it is that an input belongs to a class.
type Score struct {
	Class       int     `json:"class"`
	Label       string  `json:"label"`
	Probability float32 `json:"probability"`
	Logit       float32 `json:"-"`
}

// An EntityFinder finds the names of people, places and the like, in texts of any length.
type EntityFinder interface {
	FindEntities(ctx context.Context, texts []string) ([][]Entity, error)
	io.Closer
}

// An Entity is a named thing in a text.
type Entity struct {
	Label string `json:"label"`
	Span
}

// A Span is the part text[Start:End] of a text. The offsets count bytes.
type Span struct {
	Text  string  `json:"text"`
	Start int     `json:"start"`
	End   int     `json:"end"`
	Score float32 `json:"score"`
}

// An Answerer finds the part of a passage, of any length, that answers a question.
type Answerer interface {
	Answer(ctx context.Context, questions []Question) ([]Span, error)
	io.Closer
}

// A Question is asked of a passage.
type Question struct{ Text, Passage string }

// A Generator is a language model with its tokenizer, for package generate.
type Generator interface {
	generate.Model
	Tokenized
	io.Closer
}

// Limited is a model that reads only so many tokens at once, with those that it puts around
// a text. The text encoders that package models loads are.
type Limited interface {
	TokenLimit() int
}

// Tokenized is a model that reads text. All the text models that package models loads are.
type Tokenized interface {
	Tokenizer() *tokenizer.Tokenizer
}
