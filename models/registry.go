package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/models/gpt2"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/models/resnet"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/vit"
)

// families holds every architecture. The command and the server know no others.
var (
	mu       sync.RWMutex
	families = []task.Family{bert.Family, gpt2.Family, llama.Family, resnet.Family, vit.Family}
)

// Register adds an architecture of your own, which the functions of this package then load for
// a config.json with one of its model types. It refuses a type that is taken.
func Register(family task.Family) error {
	mu.Lock()
	defer mu.Unlock()
	if len(family.Types) == 0 || slices.Contains(family.Types, "") || family.Tasks == nil || family.Load == nil {
		return errors.New("models: a family needs a model type, and both Tasks and Load")
	}
	for _, modelType := range family.Types {
		if _, taken := familyOf(modelType); taken {
			return fmt.Errorf("models: the model type %q is already registered", modelType)
		}
	}
	family.Types = slices.Clone(family.Types)
	families = append(families, family)
	return nil
}

// familyOf needs mu to be held.
func familyOf(modelType string) (task.Family, bool) {
	for _, family := range families {
		if slices.Contains(family.Types, modelType) {
			return family, true
		}
	}
	return task.Family{}, false
}

// Types lists the values of model_type that can be loaded.
func Types() (types []string) {
	mu.RLock()
	defer mu.RUnlock()
	for _, family := range families {
		types = append(types, family.Types...)
	}
	slices.Sort(types)
	return types
}

// Tasks lists what a model can do, its main task first. It downloads no weights.
func Tasks(ctx context.Context, repo *hub.Repo) ([]task.Kind, error) {
	m, err := identify(ctx, repo)
	return m.tasks, err
}

// An identity is what a model's small files say of it.
type identity struct {
	family       task.Family
	architecture string
	tasks        []task.Kind
}

func identify(ctx context.Context, repo *hub.Repo) (identity, error) {
	if ctx == nil {
		return identity{}, errors.New("models: the context is nil")
	}
	config, modelType, err := modelconfig.Open(ctx, repo)
	if err != nil {
		return identity{}, err
	}
	var architectures []string
	config.Take("architectures", &architectures)
	m := identity{architecture: cmp.Or(append(architectures, modelType)...)}
	mu.RLock()
	family, known := familyOf(modelType)
	mu.RUnlock()
	if !known {
		config.Unsupportedf("model_type is %.80q, and ebb has %s; an ONNX export of the model would run in package engine/onnx, or in ebb serve",
			modelType, strings.Join(Types(), ", "))
		return identity{}, config.Err()
	}
	m.family = family
	if m.tasks, err = family.Tasks(ctx, repo); err == nil && len(m.tasks) == 0 {
		err = fmt.Errorf("the model is a %.80s, for which there is no task: %w", m.architecture, errors.ErrUnsupported)
	}
	if err != nil {
		return identity{}, err
	}
	return m, nil
}

// runners says what runs each task, in Go and from the command line.
var runners = map[task.Kind]string{
	task.Embed:            "models.LoadEmbedder or ebb embed",
	task.Rerank:           "models.LoadReranker or ebb rerank",
	task.Classify:         "models.LoadClassifier or ebb classify",
	task.ClassifyZeroShot: "models.LoadZeroShotClassifier or ebb classify --labels",
	task.FindEntities:     "models.LoadEntityFinder or ebb entities",
	task.Answer:           "models.LoadAnswerer or ebb answer",
	task.Generate:         "models.LoadGenerator or ebb generate",
	task.EmbedImages:      "models.LoadImageEmbedder or ebb embed",
	task.ClassifyImages:   "models.LoadImageClassifier or ebb classify",
}

// load takes the model's main task if kind is empty.
func load[T any](ctx context.Context, s ebb.Scope, repo *hub.Repo, kind task.Kind, opts []task.Option) (none T, err error) {
	o, err := task.Collect(opts...)
	if err != nil {
		return none, err
	}
	m, err := identify(ctx, repo)
	if err != nil {
		return none, err
	}
	main := m.tasks[0]
	if kind = cmp.Or(kind, main); !slices.Contains(m.tasks, kind) {
		return none, fmt.Errorf("the model is a %.80s, which is for %s and not for %s; use %s: %w",
			m.architecture, main, kind, cmp.Or(runners[main], "models.Load"), errors.ErrUnsupported)
	}
	loaded, err := m.family.Load(ctx, s, repo, kind, o)
	if err != nil {
		return none, err
	}
	model, ok := loaded.(T)
	if !ok {
		if loaded != nil {
			_ = loaded.Close()
		}
		return none, fmt.Errorf("models: the family of %.80s loaded a %T, which lacks the methods for %s", m.architecture, loaded, kind)
	}
	return model, nil
}
