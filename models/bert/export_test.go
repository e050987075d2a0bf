package bert

import (
	"context"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/task"
)

// LoadHead gives tests the logits of any head, which need no tokenizer.
func LoadHead(ctx context.Context, s ebb.Scope, repo *hub.Repo) (infer.Network, error) {
	c, err := loadConfig(ctx, repo)
	if err != nil {
		return nil, err
	}
	return loadHead(ctx, s, repo, c, task.Options{})
}
