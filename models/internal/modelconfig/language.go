package modelconfig

import (
	"context"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

type languageModel interface {
	generate.Model
	io.Closer
}

// LanguageModels returns the family of models that generate text, given their model types,
// how to read their config.json and how to load them.
func LanguageModels[C any, M languageModel](
	types []string,
	config func(context.Context, *hub.Repo) (C, error),
	load func(context.Context, ebb.Scope, *hub.Repo, task.Options) (M, error),
) task.Family {
	return task.Family{
		Types: types,
		Tasks: func(ctx context.Context, repo *hub.Repo) ([]task.Kind, error) {
			_, err := config(ctx, repo)
			return []task.Kind{task.Generate}, err
		},
		Load: func(ctx context.Context, s ebb.Scope, repo *hub.Repo, _ task.Kind, opts task.Options) (io.Closer, error) {
			t, err := tokenizer.LoadPretrained(repo.FS(ctx))
			if err != nil {
				return nil, err
			}
			m, err := load(ctx, s, repo, opts)
			return generator{m, t}, err
		},
	}
}

type generator struct {
	languageModel
	tokenizer *tokenizer.Tokenizer
}

func (g generator) Tokenizer() *tokenizer.Tokenizer { return g.tokenizer }
