package bert

import (
	"context"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/task"
)

// Family loads the text encoders for package models.
var Family = task.Family{Tasks: tasksOf, Load: loadFor}

func tasksOf(ctx context.Context, repo *hub.Repo) ([]task.Kind, error) {
	c, err := loadConfig(ctx, repo)
	if err == nil && c.head() == sequenceHead && c.labels.Count == 1 {
		return []task.Kind{task.Rerank}, nil
	}
	return []task.Kind{task.Embed}, err
}

func loadFor(ctx context.Context, s ebb.Scope, repo *hub.Repo, kind task.Kind, o task.Options) (io.Closer, error) {
	if kind == task.Rerank {
		return LoadReranker(ctx, s, repo, o)
	}
	return LoadEmbedder(ctx, s, repo, o)
}
