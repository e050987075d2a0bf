package bert

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/encoder"
	"github.com/ebbml/ebb/models/internal/modelconfig"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/models/weights"
)

// padding fills out the shorter texts of a training batch. No token has that id, so it needs no mask.
const padding = -1

func newClassifier(ctx context.Context, s ebb.Scope, repo *hub.Repo, head task.Head, o task.Options) (_ task.Trainable[string], err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("loading a text encoder to train: %w", err)
		}
	}()
	c, err := loadConfig(ctx, repo)
	if err != nil {
		return nil, err
	}
	if head.Labels != nil {
		c.Architectures, c.labels, c.all = []string{string(sequenceHead)}, modelconfig.NewLabels(head.Labels), pretrained.Relabel(c.all, head.Labels)
	} else if c.head() != sequenceHead {
		return nil, unsupported("the model is a %.80s, which has no classification head to keep; give labels for a new one", c.architecture())
	}
	text, err := loadReader(ctx, repo, c, newPipeline())
	if err != nil {
		return nil, err
	}
	n, err := loadHeadFrom(ctx, s, repo, c, o, func(w weights.Source) weights.Source {
		if head.Labels != nil {
			w.Forget("classifier.")
		}
		return w.ForTraining(head.Generator)
	})
	if err != nil {
		return nil, err
	}
	return pretrained.NewClassifier(ctx, n.origin, pretrained.Parts[string]{
		Labels: c.labels.List(), Encode: text.padded, Forward: n.forwardPadded, Close: n.Close,
	}), nil
}

func (r *reader) padded(s ebb.Scope, texts []string) ebb.Tensor {
	rows, time := make([][]int, len(texts)), 0
	for i, text := range texts {
		p, err := r.text(text)
		if err != nil {
			return s.Fail("Encode", fmt.Errorf("text %d: %w", i, err))
		}
		rows[i], time = p.IDs, max(time, len(p.IDs))
	}
	ids := slices.Repeat([]int{padding}, len(texts)*time)
	for i, row := range rows {
		copy(ids[i*time:], row)
	}
	return ebb.FromSlice(s, ids, len(texts), time)
}

// forwardPadded runs the whole batch at once, since training keeps all its activations anyway.
func (n *headNetwork) forwardPadded(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	in := tokens{ids: ids}
	if err := n.check(in); err != nil {
		return s.Fail("BERT", err, ids)
	}
	values, err := ebb.ToSlice[int64](s.Cast(ids, ebb.Int64))
	if err != nil {
		return s.Fail("BERT", err, ids)
	}
	b := encoder.NewBatch()
	defer b.Recycle()
	for row := range slices.Chunk(values, ids.Dim(1)) {
		for len(row) > 1 && row[len(row)-1] == padding {
			row = row[:len(row)-1]
		}
		if slices.Min(row) < 0 {
			return s.Fail("BERT", fmt.Errorf("%w: only the end of a text can be padding", ebb.ErrIndex), ids)
		}
		b.Add(1, len(row))
	}
	// With no negative ids, a GPU need not check them, and the host need not wait for that.
	for i, id := range values {
		values[i] = max(id, 0)
	}
	in.ids = ebb.FromSlice(s, values, ids.Shape()...)
	return n.top.Forward(s, n.pool(s, in, b))
}

// embedderFiles lists those of sentence-transformers, which say how to pool an encoder's states.
func embedderFiles(folder jsonfile.Folder) []string {
	modules, _, kind, _ := readModules(folder) // an encoder loads whatever is wrong with these
	if modules == nil || kind != "SentenceTransformer" {
		return nil
	}
	files := []string{"modules.json", "config_sentence_transformers.json", "sentence_bert_config.json"}
	for _, m := range modules {
		if dir := path.Clean(m.path); dir != "." {
			files = append(files, path.Join(dir, "config.json"), path.Join(dir, "model.safetensors"))
		}
	}
	return files
}
