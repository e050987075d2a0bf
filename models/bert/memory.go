package bert

import "github.com/ebbml/ebb"

// A layout has the sizes of what a network computes.
type layout struct {
	config   *config
	width    int  // of the values for a text, or for a token
	widest   int  // of anything that is computed for a text after the layers
	perToken bool // there are values for each token
	onGPU    bool
}

// memory returns a budget under which the network runs a batch of texts that have so many tokens
// in all. It leaves out the weights and the inputs.
func (l *layout) memory(texts, tokens, longest int) int64 {
	c, n, time, float := l.config, int64(texts), int64(longest), int64(ebb.Float32.Size())
	// An engine that overwrites nothing holds the inner layer twice.
	perToken := int64(6*c.Width + 2*c.Inner + 16)
	if c.gated {
		// The families that have gates also rotate their queries and keys.
		perToken += int64(4*c.Width + 2*c.Inner)
	}
	if l.onGPU {
		tokens = min(tokens+tokens/paddingShare, texts*longest)
	}
	if c.export != nil {
		// A graph pads, spells attention out, and keeps buffers for later nodes.
		tokens, perToken = texts*longest, 2*perToken+3*int64(c.Heads)*time
	}
	part := int64(max(min(tokens, partSize(l.onGPU)), longest)) * perToken
	if c.biased {
		// Beside the bias there is its masked copy, or the distances that it is looked up by.
		part += int64(c.Heads)*time*time + max(int64(c.Heads), 4)*time*int64(max(min(tokens, partSize(l.onGPU)), longest))
	}
	results := 4 * n * int64(l.widest)
	if l.perToken {
		results = 4 * n * time * int64(l.width)
	}
	const rounding = 4 << 10
	return (part+results)*float + 2*n*time + rounding
}
