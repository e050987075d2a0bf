package generate

// Greedy takes the likeliest token at each step.
type Greedy struct{}

// Validate returns nil, as Greedy has no settings.
func (Greedy) Validate() error { return nil }

func (Greedy) begin(q *sequence, _ int) (searcher, error) {
	return func(k *picker, logits logitRows) error {
		if logits.best != nil {
			if id := logits.best[logits.first]; id != noToken {
				return q.accept(Token{ID: id})
			}
			return errNotFinite
		}
		best, describe, err := k.prepare(q, logits)
		if err != nil {
			return err
		}
		return q.accept(describe(best))
	}, nil
}
