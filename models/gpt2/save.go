package gpt2

import (
	"context"
	"errors"
	"fmt"

	"github.com/ebbml/ebb"
)

// Save writes a folder that [Load] and Python's transformers read: the weights as
// Float32, config.json, and whichever tokenizer files and generation_config.json the
// model's source has. It makes the folder if need be, and replaces each file
// atomically. The weights go first, so they are safe even if a download then fails.
// A LoRA adapter is merged in. It refuses a model that [WithWeights] has quantized.
func (m *Model) Save(ctx context.Context, dir string) (err error) {
	switch {
	case !m.loaded():
		err = errNotLoaded
	case m.options.weights != ebb.Float32:
		err = fmt.Errorf("%w: quantized weights cannot be saved; load the model without WithWeights", errors.ErrUnsupported)
	default:
		err = m.origin.Save(ctx, dir)
	}
	if err != nil {
		return fmt.Errorf("saving GPT-2: %w", err)
	}
	return nil
}
