package generate

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ebbml/ebb"
)

const (
	// A step reads up to chunkTokens of long prompts, which is enough to pay for reading the
	// weights. If memory is short, it reads as few as leastChunk.
	chunkTokens, leastChunk = 256, 32
	// Beside those, it reads up to shortTokens for sequences that have at most half that many to
	// read. So a long prompt holds up neither a short one nor a sequence that is under way.
	shortTokens = 128
	// A step considers at most this many waiting sequences that it does not start.
	maxPassed = 8
	// A new sequence goes ahead of those that have this many times its work left.
	muchLess = 4
)

// A batch decides which sequences each step computes, and which of them hold pages. It has
// no goroutine or lock of its own.
//
// A sequence takes pages as it grows. When there is no room, idle pages go first. Then the
// sequences last in the queue give up theirs, and compute them again later. The first in the
// queue is always the oldest, and gives up pages for no other, so every sequence ends.
type batch struct {
	model  Model
	scope  ebb.Scope
	pool   pool
	picker picker
	queue  []*sequence
	// keeps says whether the pages of a sequence that has ended stay for reuse.
	keeps bool
	edits uint64 // to any model's weights, when the scheduler last looked
	// insists makes the first sequence go on even if it seems not to fit.
	insists bool
	// packs is set once the model has run without calling Past.
	packs bool
	// alone is a sequence that runs by itself, because a step with it ran out of memory.
	alone *sequence
}

// A segment is the tokens of one branch that a step reads.
type segment struct {
	*branch
	q   *sequence
	ids []int
	// rivals says that the tokens are candidates for one place, and do not see each other.
	rivals bool
	// decides says that the search needs the logits that follow.
	decides bool
}

func newBatch(s ebb.Scope, m Model, spec *Spec) *batch {
	b := &batch{model: m, scope: s, pool: pool{scope: s, spec: spec}}
	b.picker = picker{pool: &b.pool, row: make([]float32, spec.Vocabulary)}
	return b
}

// open readies b for steps, until done is called.
func (b *batch) open() (done func()) {
	s := ebb.NewScope(ebb.WithName("search"))
	b.picker.scope = s
	return func() { _ = s.Close() } // each use has returned its own error
}

// room returns the most that the batch could hold now, given what else uses its scope's budget.
func (b *batch) room() int64 { return b.scope.Stats().LiveBytes + b.scope.Room() }

// add puts q last in the queue, but for any there that are much longer.
func (b *batch) add(q *sequence) {
	at := len(b.queue)
	for at > 1 && b.queue[at-1].work() >= muchLess*q.work() {
		at--
	}
	b.queue = slices.Insert(b.queue, at, q)
}

// reap removes the sequences that have ended, and moves the oldest to the front.
func (b *batch) reap() {
	b.queue = slices.DeleteFunc(b.queue, func(q *sequence) bool {
		ended := q.ended.Load()
		if ended {
			b.release(q, b.keeps)
		}
		return ended
	})
	if len(b.queue) > 0 {
		oldest := slices.MinFunc(b.queue, func(x, y *sequence) int { return cmp.Compare(x.arrival, y.arrival) })
		copy(b.queue[1:], b.queue[:slices.Index(b.queue, oldest)])
		b.queue[0] = oldest
	}
	if b.alone != nil && b.alone.ended.Load() {
		b.alone = nil
	}
}

func (b *batch) release(q *sequence, keep bool) {
	for _, each := range q.branches {
		b.pool.rewind(each, 0, keep)
	}
}

// wanted returns enough bytes for the pages there are, and for a step of every sequence.
func (b *batch) wanted() int64 {
	bytes := b.pool.usedBytes + b.pool.idleBytes
	for _, q := range b.queue {
		for _, each := range q.branches {
			tokens := each.unread()
			if q.trial != nil {
				tokens += q.trial.TopK
			}
			pages := pagesFor(each.read+tokens) + 2 - len(each.pages)
			step := q.stepBytes(min(tokens, chunkTokens), each.read+tokens, !b.packs)
			bytes = min(bytes+times(pages, b.pool.spec.pageBytes(each.private))+step, manyBytes)
		}
	}
	return bytes
}

// shed brings the pages within so many bytes, but leaves the first sequence its own.
func (b *batch) shed(bytes int64) {
	for i := len(b.queue) - 1; i > 0 && b.pool.usedBytes > bytes; i-- {
		b.release(b.queue[i], true)
	}
	b.pool.trim(bytes)
}

// clear frees every page.
func (b *batch) clear() {
	for _, q := range b.queue {
		b.release(q, false)
	}
	b.pool.evictWhile(func(*page) bool { return true })
}

// step moves as many sequences on as fit in so many bytes, and reports whether any did.
func (b *batch) step(limit int64) bool {
	b.pool.step++
	p := plan{batch: b, limit: limit, short: shortTokens, long: chunkTokens}
	if p.fill(); len(p.segments) == 0 {
		return false
	}
	if p.err == nil {
		p.err = b.compute(p.segments)
	}
	if p.err != nil {
		b.recover(p.segments, p.err)
	}
	return true
}

// recover follows a step that failed, which may have left any page half written. Memory runs
// out only if the model's Spec understates it, or something else has taken it meanwhile, so the
// first sequence then tries again alone.
func (b *batch) recover(segments []*segment, err error) {
	b.clear()
	if errors.Is(err, ebb.ErrOutOfMemory) && b.alone != b.queue[0] {
		b.alone = b.queue[0]
		return
	}
	for _, g := range segments {
		g.q.fail(err)
	}
}

// A plan is a step while its sequences are chosen.
type plan struct {
	*batch
	limit int64
	// short and long are the tokens that it may still take, and work is the bytes that it
	// needs besides pages.
	short, long int
	work        int64
	segments    []*segment
	err         error
}

func (p *plan) fill() {
	passed := 0
	for rank, q := range p.queue {
		if p.err != nil || rank > 0 && (p.alone != nil || len(p.segments) == 0) {
			break
		}
		waiting := !q.holdsPages()
		if waiting && passed >= maxPassed {
			continue
		}
		segments, allowance := p.nextOf(q)
		switch {
		case len(segments) == 0:
			passed += count(waiting)
		case p.take(rank, segments, waiting):
			for _, g := range segments {
				*allowance -= len(g.ids)
			}
			continue
		default:
			passed = maxPassed // or smaller ones could keep it waiting
		}
		if waiting {
			p.release(q, true)
		}
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// nextOf returns what q would read in this step, if anything, and the allowance that pays for it.
func (p *plan) nextOf(q *sequence) (segments []*segment, allowance *int) {
	// Beams that lost their pages catch up one at a time, so that each can share those of the others.
	for _, b := range q.branches {
		if len(b.pages) == 0 {
			p.pool.adopt(b)
		}
		if unread := b.unread() - count(len(q.branches) > 1); unread > 0 {
			return p.readText(q, b, unread)
		}
	}
	if p.short <= 0 {
		return nil, nil
	}
	for _, b := range q.branches {
		g := &segment{branch: b, q: q, ids: b.text[b.read:], decides: true}
		if q.trial != nil {
			g.ids, g.rivals = nil, true
			for _, candidate := range q.trial.candidates {
				g.ids = append(g.ids, candidate.ID)
			}
		}
		segments = append(segments, g)
	}
	return segments, &p.short
}

// readText is nextOf for a branch that must read up to n tokens of its text.
func (p *plan) readText(q *sequence, b *branch, n int) ([]*segment, *int) {
	allowance := &p.short
	if n > min(p.short, shortTokens/2) {
		allowance = &p.long
	}
	if n = min(n, *allowance); n <= 0 || !q.started && p.repeats(b) {
		return nil, nil
	}
	spare := p.limit - p.pool.usedBytes - p.work - p.pool.growth(b, len(b.text))
	for n > leastChunk && (p.alone != nil || q.stepBytes(n, b.read+n, !p.packs) > spare) {
		n = max(n/2, leastChunk)
	}
	decides := n == b.unread() && (q.trial == nil || len(q.trial.candidates) == 0)
	return []*segment{{branch: b, q: q, ids: b.text[b.read:][:n], decides: decides}}, allowance
}

// repeats reports whether the step already reads much of b's text for another branch, whose
// pages b can then share.
func (p *plan) repeats(b *branch) bool {
	return !b.private && b.unread() > stepTokens && slices.ContainsFunc(p.segments, func(g *segment) bool {
		return !g.private && g.read <= b.read+stepTokens && commonPrefix(g.text, b.text) > b.read+stepTokens
	})
}

// slots returns how many a segment's branch needs pages for. Those for a whole prompt are taken
// at once, since it would be a waste to read only a part.
func (g *segment) slots() int { return max(len(g.text), g.read+len(g.ids)) }

// take adds the segments of the sequence at a rank in the queue, if there is room for them.
func (p *plan) take(rank int, segments []*segment, waiting bool) bool {
	q := p.queue[rank]
	var work, growth int64
	for i, g := range segments {
		work += q.stepBytes(len(g.ids), g.read+len(g.ids), !p.packs)
		bytes := p.pool.growth(g.branch, g.slots())
		if bytes == 0 && slices.ContainsFunc(segments[:i], g.endsWith) {
			bytes = p.pool.spec.pageBytes(false)
		}
		growth += bytes
	}
	need := p.work + work + growth
	if waiting && rank > 0 {
		// It would soon have to give its pages up again, unless those before it can grow.
		need += times(len(p.segments)+1, p.pool.spec.pageBytes(false)/2)
	}
	if !p.makeRoom(rank, p.limit-need) && (rank > 0 || !p.insists) {
		return false
	}
	p.work += work
	for _, g := range segments {
		p.pool.trim(p.limit - p.work - p.pool.growth(g.branch, g.slots()))
		p.err = cmp.Or(p.err, p.pool.grow(g.branch, g.slots()))
	}
	if !q.started {
		q.started = true
		if q.cached.Store(int64(segments[0].read)); q.onStart != nil {
			q.onStart()
		}
	}
	p.pool.trim(p.limit - p.work)
	p.segments = append(p.segments, segments...)
	return true
}

// endsWith reports whether two beams would write to the same page.
func (g *segment) endsWith(other *segment) bool {
	at := g.read / pageSlots
	return at < len(other.pages) && g.pages[at] == other.pages[at]
}

// makeRoom brings the pages in use within so many bytes, if it can by taking those of the
// sequences after a rank.
func (p *plan) makeRoom(rank int, bytes int64) bool {
	if p.pool.usedBytes <= bytes {
		return true
	}
	later, least := p.queue[rank+1:], p.pool.usedBytes
	for _, q := range later {
		for _, b := range q.branches {
			least -= times(len(b.pages), p.pool.spec.pageBytes(b.private))
		}
	}
	for i := len(later) - 1; i >= 0 && p.pool.usedBytes > bytes && (least <= bytes || rank == 0); i-- {
		p.release(later[i], true)
	}
	return p.pool.usedBytes <= bytes
}
