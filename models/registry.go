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
	"github.com/ebbml/ebb/internal/files/onnxfile"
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

// Tasks lists what a model can do, its main task first. It downloads no weights. Of the options,
// only [WithONNX] and [WithExport] change the list.
func Tasks(ctx context.Context, repo *hub.Repo, opts ...task.Option) ([]task.Kind, error) {
	export, _ := takeExport(opts)
	m, err := identify(ctx, repo, export)
	return m.tasks, err
}

// An identity is what a model's small files say of it.
type identity struct {
	family       task.Family
	architecture string
	tasks        []task.Kind
	isExport     bool
}

// identify chooses the usual export by itself if export is nil, and ebb cannot run the model otherwise.
func identify(ctx context.Context, repo *hub.Repo, export exportOption) (identity, error) {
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
	if export == nil && !known && !hasAny(ctx, repo, onnxfile.UsualNames...) {
		config.Unsupportedf("model_type is %.80q, and ebb has %s; a text encoder or an image model of any type runs from its ONNX export, "+
			"which this one lacks at %s", modelType, strings.Join(Types(), ", "), onnxfile.UsualNames[0])
		return identity{}, config.Err()
	}
	if export == nil && known {
		m.family = family
		m.tasks, err = family.Tasks(ctx, repo)
	}
	// The graph of an export has the settings that a family refuses.
	if m.isExport = export != nil || !known || errors.Is(err, errors.ErrUnsupported) && hasOnlyExport(ctx, repo); m.isExport {
		if export == nil {
			export = usingONNX("")
		}
		m.family = export.family(ctx, repo, config)
		m.tasks, err = m.family.Tasks(ctx, repo)
	}
	if err == nil && len(m.tasks) == 0 {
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
	export, rest := takeExport(opts)
	o, err := task.Collect(rest...)
	if err != nil {
		return none, err
	}
	m, err := identify(ctx, repo, export)
	if err != nil {
		return none, err
	}
	main := m.tasks[0]
	if kind = cmp.Or(kind, main); !slices.Contains(m.tasks, kind) {
		return none, fmt.Errorf("the model is a %.80s, which is for %s and not for %s; use %s: %w",
			m.architecture, main, kind, cmp.Or(runners[main], "models.Load"), errors.ErrUnsupported)
	}
	loaded, err := m.family.Load(ctx, s, repo, kind, o)
	if !m.isExport && kind != task.Generate && errors.Is(err, hub.ErrNotFound) && hasOnlyExport(ctx, repo) {
		return load[T](ctx, s, repo, kind, append(rest, WithONNX("")))
	} else if err != nil {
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
