package generate

import (
	"container/list"
	"slices"
	"time"

	"github.com/ebbml/ebb"
)

// pageSlots is the number of tokens in a page. The attention kernels take keys 6, 8 or 16 at a time.
const pageSlots = 48

// A page's first plane holds hidden states, for contrastive search. The keys and the values
// of each layer follow.
const statesPlane = 0

func keysPlane(layer int) int   { return 1 + 2*layer }
func valuesPlane(layer int) int { return 2 + 2*layer }

// A page holds what the model has computed for up to pageSlots consecutive tokens. Pages form
// a tree, in which the path to a page spells the text before it. A slot never changes once
// its token is listed, so any branch whose text has that prefix can share the page.
type page struct {
	// scope owns the planes, [pageSlots, ...], each of which is allocated at its first write.
	scope  ebb.Scope
	planes []ebb.Tensor
	bytes  int64

	tokens   []int
	parent   *page // nil if the page is private
	children []*page

	// users counts the branches that have the page. With none, it is in the pool's idle list.
	users     int
	idle      *list.Element
	idleSince time.Time
	// writer is the last step for which a branch took the free slots.
	writer uint64
}

// A branch is one text of a sequence. Its pages hold the first read tokens, and may have
// room for more.
type branch struct {
	text  []int
	read  int
	pages []*page
	// private pages also hold hidden states, and are not in the tree.
	private bool
}

func (b *branch) unread() int { return len(b.text) - b.read }

func pagesFor(slots int) int { return (slots + pageSlots - 1) / pageSlots }

// A pool keeps the pages of one batch, and counts their bytes.
type pool struct {
	scope ebb.Scope
	spec  *Spec
	root  page
	// idle has the pages that no branch uses, least recently used first. A branch gives up
	// its last page first, so a page comes before its parent.
	idle                 list.List
	usedBytes, idleBytes int64
	step                 uint64
}

func commonPrefix(a, b []int) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// longestMatch returns the descendant of pg that ends the longest prefix of text, and its length.
func (pg *page) longestMatch(text []int) (last *page, length int) {
	for _, child := range pg.children {
		end, n := child, commonPrefix(child.tokens, text)
		if n == pageSlots {
			if deeper, more := child.longestMatch(text[n:]); more > 0 {
				end, n = deeper, n+more
			}
		}
		if n > length {
			last, length = end, n
		}
	}
	return last, length
}

// adopt gives a branch that has no pages those that hold the most of its text. It leaves the
// last token to be read, for its logits.
func (p *pool) adopt(b *branch) {
	if b.private {
		return
	}
	last, length := p.root.longestMatch(b.text[:len(b.text)-1])
	b.read, b.pages = length, make([]*page, pagesFor(length))
	for i := range slices.Backward(b.pages) {
		b.pages[i], last = p.use(last), last.parent
	}
}

func (p *pool) use(pg *page) *page {
	if pg.idle != nil {
		p.idle.Remove(pg.idle)
		pg.idle, p.idleBytes = nil, p.idleBytes-pg.bytes
	}
	if pg.users++; pg.users == 1 {
		p.usedBytes += pg.bytes
	}
	return pg
}

// fork returns a branch that continues b with a token.
func (p *pool) fork(b *branch, token int) *branch {
	for _, pg := range b.pages {
		p.use(pg)
	}
	return &branch{text: slices.Concat(b.text, []int{token}), read: b.read, pages: slices.Clone(b.pages)}
}

// rewind leaves b its first n pages. Those that fall out of use stay for reuse if keep is set.
func (p *pool) rewind(b *branch, n int, keep bool) {
	for _, pg := range slices.Backward(b.pages[n:]) {
		p.leave(pg, keep)
	}
	b.pages, b.read = slices.Delete(b.pages, n, len(b.pages)), min(b.read, n*pageSlots)
}

func (p *pool) leave(pg *page, keep bool) {
	if pg.users--; pg.users > 0 {
		return
	}
	if p.usedBytes -= pg.bytes; len(pg.children) == 0 && (!keep || len(pg.tokens) == 0) {
		pg.free()
		return
	}
	pg.idle, pg.idleSince = p.idle.PushBack(pg), time.Now()
	p.idleBytes += pg.bytes
}

func (pg *page) free() {
	if parent := pg.parent; parent != nil {
		parent.children = slices.DeleteFunc(parent.children, func(child *page) bool { return child == pg })
	}
	_ = pg.scope.Close() // the step in which an allocation failed has seen its error
}

// oldestIdle returns the page that would be evicted next, or nil.
func (p *pool) oldestIdle() *page {
	if p.idle.Len() == 0 {
		return nil
	}
	return p.idle.Front().Value.(*page)
}

// evictWhile frees idle pages, oldest first, until more returns false for one.
func (p *pool) evictWhile(more func(*page) bool) {
	for pg := p.oldestIdle(); pg != nil && more(pg); pg = p.oldestIdle() {
		p.idle.Remove(pg.idle)
		p.idleBytes -= pg.bytes
		pg.free()
	}
}

// trim frees idle pages until all pages together take at most so many bytes, or none is idle.
func (p *pool) trim(bytes int64) {
	p.evictWhile(func(*page) bool { return p.usedBytes+p.idleBytes > bytes })
}

// mustCopy reports whether the slot that b writes next is taken by another text.
func (p *pool) mustCopy(b *branch) bool {
	if b.private || b.read%pageSlots == 0 {
		return false
	}
	pg := b.pages[b.read/pageSlots]
	return len(pg.tokens) > b.read%pageSlots || pg.writer == p.step
}

// growth returns the most bytes that grow would add.
func (p *pool) growth(b *branch, slots int) int64 {
	pages := max(pagesFor(slots)-len(b.pages), 0)
	if p.mustCopy(b) {
		pages++
	}
	return int64(pages) * p.spec.pageBytes(b.private)
}

// grow gives b pages for so many slots, and the right to write the unread ones in this step.
func (p *pool) grow(b *branch, slots int) (err error) {
	at := b.read / pageSlots
	if p.mustCopy(b) {
		err = p.copyPage(b, at)
	}
	for len(b.pages) < pagesFor(slots) {
		p.addPage(b)
	}
	b.pages[at].writer = p.step
	return err
}

func (p *pool) addPage(b *branch) *page {
	pg := p.use(&page{scope: p.scope.Child(), bytes: p.spec.pageBytes(b.private)})
	if !b.private {
		if pg.parent = &p.root; len(b.pages) > 0 {
			pg.parent = b.pages[len(b.pages)-1]
		}
		pg.parent.children = append(pg.parent.children, pg)
	}
	b.pages = append(b.pages, pg)
	return pg
}

// copyPage replaces a page of b, which is the last that holds any of its text, with a copy.
func (p *pool) copyPage(b *branch, at int) error {
	p.rewind(b, at+1, true)
	shared := b.pages[at]
	b.pages = b.pages[:at]
	own := p.addPage(b)
	own.tokens, own.planes = slices.Clone(shared.tokens[:b.read%pageSlots]), slices.Clone(shared.planes)
	for i, plane := range own.planes {
		if plane != (ebb.Tensor{}) {
			own.planes[i] = own.scope.Clone(plane)
		}
	}
	p.leave(shared, true)
	return own.scope.Err()
}

// commit lists the next n tokens of b as read.
func (b *branch) commit(n int) {
	for end := b.read + n; b.read < end; b.read++ {
		if pg := b.pages[b.read/pageSlots]; !b.private {
			pg.tokens = append(pg.tokens, b.text[b.read])
		}
	}
}

// store writes n of rows [tokens, ...], from first on, to one plane of the slots after those that are read.
func (b *branch) store(s ebb.Scope, plane int, rows ebb.Tensor, first, n int) {
	for done := 0; done < n && rows.Rank() > 0; {
		pg, slot := b.pages[(b.read+done)/pageSlots], (b.read+done)%pageSlots
		if plane >= len(pg.planes) {
			pg.planes = append(pg.planes, make([]ebb.Tensor, plane+1-len(pg.planes))...)
		}
		if pg.planes[plane] == (ebb.Tensor{}) {
			shape := rows.Shape()
			if len(shape) == 0 {
				return // its scope has just closed
			}
			shape[0] = pageSlots
			// On the page's own scope, each plane would be a submission to a GPU.
			pg.planes[plane] = pg.scope.Share(s.Zeros(rows.DType(), shape...))
		}
		count, part := min(n-done, pageSlots-slot), rows
		if count < rows.Dim(0) {
			part = s.Slice(rows, 0, first+done, first+done+count)
		}
		s.Assign(s.Slice(pg.planes[plane], 0, slot, slot+count), part)
		done += count
	}
}

// plane returns the zero Tensor, which no operation takes, if that plane was never written.
func (pg *page) plane(i int) ebb.Tensor {
	if i >= len(pg.planes) {
		return ebb.Tensor{}
	}
	return pg.planes[i]
}

// parts returns one plane of the first slots, in a tensor for each page.
func (b *branch) parts(s ebb.Scope, plane, slots int) []ebb.Tensor {
	parts := make([]ebb.Tensor, pagesFor(slots))
	for i := range parts {
		if parts[i] = b.pages[i].plane(plane); slots < (i+1)*pageSlots {
			parts[i] = s.Slice(parts[i], 0, 0, slots%pageSlots)
		}
	}
	return parts
}

// moveSlot copies one slot to another in every plane.
func (b *branch) moveSlot(s ebb.Scope, to, from int) {
	for i, plane := range b.pages[from/pageSlots].planes {
		if plane != (ebb.Tensor{}) {
			s.Assign(s.Select(b.pages[to/pageSlots].plane(i), 0, to%pageSlots), s.Select(plane, 0, from%pageSlots))
		}
	}
}
