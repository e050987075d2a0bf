package generate

const (
	floatBytes, indexBytes = 4, 8
	// blockBytes is the unit in which a tensor's storage is counted.
	blockBytes = 64
	// manyBytes is more than any machine has, and leaves room to add without overflow.
	manyBytes = 1 << 58
)

// Memory returns a budget under which [Run] succeeds with the same arguments and no prompt
// waits for memory, however long the text becomes, or the error with which Run would refuse
// them. It suits [ebb.WithReservation]. It leaves out the model's weights, and does not
// hold under [ebb.Eager].
func Memory(m Model, prompts [][]int, opts Options) (int64, error) {
	_, sequences, err := newSequences(m, prompts, opts)
	if err != nil {
		return 0, err
	}
	var bytes int64
	for _, q := range sequences {
		// Whether the model calls Past shows only when it runs.
		bytes = min(bytes+q.mostBytes(q.limit, chunkTokens, true), manyBytes)
	}
	return bytes, nil
}

// times multiplies sizes, up to manyBytes.
func times(n int, bytes int64) int64 { return int64(min(float64(n)*float64(bytes), manyBytes)) }

// pageBytes allows for the rounding of each plane.
func (c *Spec) pageBytes(private bool) int64 {
	slot := c.CacheBytes
	if private {
		slot += times(c.Width, floatBytes)
	}
	return times(pageSlots, slot) + times(2*c.Layers+1, blockBytes)
}

// stepBytes returns the most that a step holds, besides pages, to read so many tokens of one
// branch of q, after which the branch has so many slots. copies is set for a model that calls Past.
func (q *sequence) stepBytes(tokens, slots int, copies bool) int64 {
	c := q.spec
	// A token has an id, a position and the model's temporaries, then a hidden state and a copy.
	bytes := times(tokens, 2*indexBytes+c.WorkBytes+times(2*c.Width, floatBytes))
	// A head may scale or shift its product, and attention has a small table in each layer.
	bytes += times(2*c.Vocabulary, floatBytes) + times(c.Layers+16, blockBytes)
	if q.trial != nil {
		// The cosines lie in a block for each page, and are then joined.
		bytes += times(slots, times(3*q.trial.TopK, floatBytes)) + times(pagesFor(slots), blockBytes)
	}
	if copies {
		// A long queue runs early, when the model may still have every layer's copy.
		bytes += times(slots, c.CacheBytes+2*int64(tokens)) + times(2*c.Layers, blockBytes)
	}
	return min(bytes, manyBytes)
}

// mostBytes returns the most that q needs to add limit tokens, if it reads chunk at a time.
func (q *sequence) mostBytes(limit, chunk int, copies bool) int64 {
	// The last token is never read, unless as a candidate.
	slots := int(min(int64(len(q.Prompt))+int64(limit)-1, 1<<40))
	tokens := min(slots, chunk)
	if q.trial != nil {
		slots, tokens = slots+q.trial.TopK, max(tokens, q.trial.TopK)
	}
	// Beams share the prompt's full pages. One more page is held while it is copied.
	shared := len(q.Prompt) / pageSlots
	pages := shared + q.beams*(pagesFor(slots)-shared) + 1
	work := max(q.stepBytes(tokens, slots, copies), times(q.beams, q.stepBytes(1, slots, copies)))
	return min(times(pages, q.spec.pageBytes(q.trial != nil))+work, manyBytes)
}
