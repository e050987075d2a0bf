package serve

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/generate"
)

// A step that generates a token takes about as long as reading this many of a prompt.
const tokensPerStep = 16

// A pausing model lets other jobs run between the chunks of a long prompt.
type pausing struct {
	generate.Model
	pause func(work int64) error
}

func (m pausing) Hidden(s ebb.Scope, in generate.Input) ebb.Tensor {
	if tokens := in.IDs.Len(); tokens > tokensPerStep {
		if err := m.pause(int64(tokens)); err != nil {
			return s.Fail("reading the prompt", err)
		}
	}
	return m.Model.Hidden(s, in)
}
