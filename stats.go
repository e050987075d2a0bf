package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// Stats describes the memory on one device of a scope and its descendants, or of the process.
type Stats struct {
	// LiveTensors counts handles, views included, on all devices. Like LiveBytes, it counts those that the
	// program has dropped until a collection finds them.
	LiveTensors int64
	// LiveBytes counts allocated capacity, once for each storage, in units of 64
	// bytes. A queued operation has allocated nothing yet.
	LiveBytes int64
	// PeakBytes is the most that LiveBytes has been.
	PeakBytes int64
	// CopiedBytes counts what Concat, Assign, growth and changes of layout moved.
	CopiedBytes int64
	// Allocations counts the buffers that were allocated rather than reused in place.
	Allocations int64
	// MappedBytes counts live storage that came from [ReadFile] or [MapFile], such as a
	// model's weights, and BorrowedBytes that in Go slices. Budgets count neither.
	MappedBytes, BorrowedBytes int64
	// Waiting counts the reservations that wait on the scope's own budget.
	Waiting int64
	// NativeOps counts the operations that a native engine or a GPU ran, and FallbackOps those
	// that it left to the built-in engine. For a GPU, each of those costs copies and a wait.
	NativeOps, FallbackOps int64

	// NativeHandles counts the objects that ebb holds in native engines. Only
	// [ReadStats] sets it.
	NativeHandles int64
	// PooledBytes is freed memory that is kept for reuse. Only [ReadStats] sets it.
	PooledBytes int64
	// SystemBytes counts all the memory that was ever taken from the operating
	// system, so a warm loop adds nothing to it. Only [ReadStats] sets it.
	SystemBytes int64
	// Collections counts the times that ebb has run Go's collector, CollectionTime adds up
	// how long those took, and CollectedTensors counts the unreachable handles that ebb has
	// freed. Only [ReadStats] sets them.
	Collections, CollectedTensors int64
	CollectionTime                time.Duration
}

// Stats describes s and its descendants on the device of s, and does not run the queue. A plain
// scope keeps its peak and totals after it closes.
func (s Scope) Stats() Stats { return s.StatsOn(s.Device()) }

// StatsOn is [Scope.Stats] for any device. A scope may own tensors on others than its own.
func (s Scope) StatsOn(d Device) Stats {
	if s.retain() {
		defer s.p.leave()
	} else if s.p == nil || s.isRegion() {
		return Stats{}
	}
	return s.p.stats(spaceOf(d))
}

// Room returns how many more bytes s could allocate now, within its budget, those of its
// ancestors and [Scope.MemoryLimit]. It is 0 once s is closed.
func (s Scope) Room() int64 {
	if !s.retain() {
		return 0
	}
	defer s.p.leave()
	s.p.home.Live() // which takes back what descendants hold as slack
	return max(s.p.home.Room(), 0)
}

// MemoryLimit returns the limit on the live bytes of all scopes on the device of s. On the CPU, that
// is the function [MemoryLimit].
func (s Scope) MemoryLimit() int64 { return spaceOf(s.Device()).Limit() }

// AddCache says that s holds tensors which could be computed again. Before a budget or the
// [MemoryLimit] that applies to s refuses memory, ebb calls evict, which frees what it can and
// reports whether it freed any. That lasts until s closes. A region cannot have a cache.
//
// Any goroutine may call evict, in the middle of an operation. So it must run no operation, and
// must not wait for a lock that is held during one.
func (s Scope) AddCache(evict func() bool) {
	p, err := s.enter()
	if err != nil {
		return
	}
	defer p.leave()
	if evict == nil || s.isRegion() {
		s.fail("AddCache", invalid("it needs a function, and a scope that is not a region"))
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed.Load() {
		p.closing.hasCaches = true
		p.home.AddCache(evict)
	}
}

// EvictCaches empties the caches under each limit that leaves s less [Scope.Room] than bytes.
// An allocation does so by itself, so this is for work that plans by Room.
func (s Scope) EvictCaches(bytes int64) {
	if p, err := s.enter(); err == nil {
		defer p.leave()
		p.home.EvictCaches(bytes)
	}
}

// ReadStats describes the process on the CPU, detached tensors included.
func ReadStats() Stats { return ReadStatsOn(CPU()) }

// ReadStatsOn is [ReadStats] for any device.
func ReadStatsOn(d Device) Stats {
	stats, usage := process.stats(spaceOf(d)), spaceOf(d).Usage()
	stats.PooledBytes, stats.SystemBytes = usage.Pooled, usage.Taken
	stats.NativeHandles = op.LiveHandles()
	stats.Collections, stats.CollectedTensors = collector.count.Load(), collectedTensors.Load()
	stats.CollectionTime = time.Duration(collector.duration.Load())
	return stats
}

// noAccount stands in for the account of a scope that has held nothing in some space.
var noAccount mem.Account

// accountIn returns an account to read figures from.
func (p *scope) accountIn(space *mem.Space) *mem.Account {
	return cmp.Or(p.account.Find(space), &noAccount)
}

func (p *scope) stats(space *mem.Space) Stats {
	a := p.accountIn(space)
	stats := Stats{
		LiveBytes:     a.Live(),
		PeakBytes:     a.Peak(),
		MappedBytes:   a.External(mem.Mapped),
		BorrowedBytes: a.External(mem.Borrowed),
		Waiting:       int64(a.Waiting()),
	}
	p.walk(func(each *scope) {
		stats.LiveTensors += int64(each.handles.Len())
		// Only on the host does a plain scope keep its totals to itself.
		if own := each.accountIn(space); each == p || space == nil && !each.isRegion() {
			stats.CopiedBytes += own.Total(mem.Copied)
			stats.Allocations += own.Total(mem.Allocations)
			stats.NativeOps += own.Total(mem.NativeOps)
			stats.FallbackOps += own.Total(mem.FallbackOps)
		}
	})
	return stats
}

// walk visits p and its open descendants, parents first, each while it is locked.
func (p *scope) walk(visit func(*scope)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	visit(p)
	for child := range p.children.All {
		child.walk(visit)
	}
}

// Trim returns pooled memory to the operating system and the GPU's driver at once. Without it, memory
// goes back after 2 to 4 seconds unused.
func Trim() { mem.Trim() }

// SetMemoryLimit limits the live bytes of all scopes together on the CPU. The default, which a
// value below 1 restores, is nine tenths of the least of the machine's memory, the
// container's limit, and the address space that the process has left.
func SetMemoryLimit(bytes int64) { mem.SetLimit(bytes) }

// MemoryLimit returns the limit that [SetMemoryLimit] describes.
func MemoryLimit() int64 { return mem.Limit() }

const holdersShown = 3

// Describe implements mem.Holder.
func (p *scope) Describe() string {
	switch {
	case p == process:
		return "the process"
	case p.isRegion():
		if line := p.opener.stack().Line(); line != "" {
			return "the region at " + line
		}
		return "a region"
	case p.name != "":
		return fmt.Sprintf("scope %q", p.name)
	}
	return fmt.Sprintf("scope #%d", p.id)
}

// Tree describes s and its open descendants, one to a line, for people to read.
func (s Scope) Tree() string {
	p, err := s.enter()
	if err != nil {
		return "a closed scope\n"
	}
	defer p.leave()
	var tree strings.Builder
	p.walk(func(each *scope) {
		fmt.Fprintf(&tree, "%*s%s: ", 2*(each.account.Depth()-p.account.Depth()), "", each.Describe())
		describeAccount(&tree, each.account)
		for a := range each.account.OnDevices {
			fmt.Fprintf(&tree, "; on %v, ", a.Space())
			describeAccount(&tree, a)
		}
		if each.closing.stopWaiting != nil {
			tree.WriteString(", waiting for its reservation")
		}
		label := "own"
		if each == process {
			label = "detached"
		}
		fmt.Fprintf(&tree, "; %s tensors: %d\n", label, each.handles.Len())
	})
	return tree.String()
}

func describeAccount(tree *strings.Builder, a *mem.Account) {
	fmt.Fprintf(tree, "%s live, %s at peak", mem.FormatBytes(a.Live()), mem.FormatBytes(a.Peak()))
	if budget, ok := a.Budget(); ok {
		fmt.Fprintf(tree, ", budget %s", mem.FormatBytes(budget))
	}
	if mapped := a.External(mem.Mapped); mapped > 0 {
		fmt.Fprintf(tree, ", %s mapped", mem.FormatBytes(mapped))
	}
}

// ReadTree is [Scope.Tree] for every open scope in the process.
func ReadTree() string { return Scope{p: process}.Tree() }

// A holderReport says what holds a scope's memory. If the scope has many descendants or tensors, its
// report is cached briefly, so that a burst of refusals does not visit them all for each one.
type holderReport struct {
	space   *mem.Space
	holders string
	expires time.Time
}

func (c *holderReport) isFresh(space *mem.Space) bool {
	return c != nil && c.space == space && time.Now().Before(c.expires)
}

const (
	manyScopes  = 256
	manyHandles = 4096
)

// refuser returns the scope whose limit was reached.
func refuser(r *mem.Refusal) *scope {
	if r.By == nil {
		return process
	}
	return r.By.Holder.(*scope)
}

// withHolders adds to an out-of-memory error the scopes and tensors that hold the most under the
// limit that was reached.
func withHolders(cause error) error {
	refusal, ok := errors.AsType[*mem.Refusal](cause)
	if !ok {
		return cause
	}
	top := refuser(refusal)
	c := top.holderReport.Load()
	if !c.isFresh(refusal.Space) {
		found, surveyed := refusal.Survey.(*survey)
		if !surveyed {
			found = top.survey(refusal.Space, 0)
		}
		start := time.Now()
		holders, scopes := largestHolders(top, refusal.Space)
		took := found.took + time.Since(start)
		c = &holderReport{refusal.Space, holders + found.describeLargest(), start.Add(min(20*took, time.Second))}
		if scopes > manyScopes || found.handles > manyHandles {
			top.holderReport.Store(c)
		}
	}
	if c.holders == "" {
		return cause
	}
	return fmt.Errorf("%w; most is held by %s", cause, c.holders)
}

// A survey sums up the handles of a scope and its descendants.
type survey struct {
	handles, storages int
	// collectable is the most that a collection could free. newBytes is the part of that whose
	// handles were made since the last collection.
	collectable, newBytes int64
	// largest is the type and shape that takes the most bytes.
	largest tensorGroup
	// unlisted is the charged bytes that no handle refers to.
	unlisted int64
	took     time.Duration
}

type tensorGroup struct {
	array        op.Array
	count, bytes int64
}

// survey visits the handles from p down, for their bytes in a space. collections is the number that
// have run so far.
func (p *scope) survey(space *mem.Space, collections int64) *survey {
	start, found := time.Now(), &survey{unlisted: p.accountIn(space).Live()}
	var all []Tensor
	p.walk(func(each *scope) {
		for h := range each.handles.All {
			all = append(all, Tensor{h: h, gen: h.listedGen})
		}
		// A dropped scope may hold a reservation.
		if budget, ok := each.accountIn(space).Budget(); ok && each != p {
			found.collectable += min(budget, space.Limit())
		}
	})
	seen, groups := map[*queue.Storage]bool{}, map[op.Array]*tensorGroup{}
	for _, t := range all {
		st := t.tryLock()
		if st == nil {
			continue
		}
		h := t.h
		if found.handles++; h.gradient != nil {
			found.collectable += int64(mem.RoundUp(h.array.Len() * h.array.DType.Size()))
		}
		if bytes, charged := st.Occupied(); bytes > 0 && !seen[st] && st.Space() == space {
			seen[st] = true
			found.storages++
			if found.collectable += bytes; h.collections == uint32(collections) {
				found.newBytes += bytes
			}
			if charged && st.Payer().IsWithin(p.accountIn(space)) {
				found.addTo(groups, &h.array, bytes)
			}
		}
		st.Unlock()
	}
	found.took = time.Since(start)
	return found
}

// addTo counts a storage in the group of its handle's type and shape.
func (found *survey) addTo(groups map[op.Array]*tensorGroup, a *op.Array, bytes int64) {
	key := op.Array{DType: a.DType}
	key.Rank = copy(key.Shape[:], a.Dims())
	group := groups[key]
	if group == nil {
		group = &tensorGroup{array: key}
		groups[key] = group
	}
	group.count++
	if group.bytes += bytes; group.bytes > found.largest.bytes {
		found.largest = *group
	}
	found.unlisted -= bytes
}

// describeLargest names the largest group of tensors, and the bytes that have no handle if those are more.
func (found *survey) describeLargest() (text string) {
	most := &found.largest
	if most.count > 0 {
		text = fmt.Sprintf("; %s is in %d × %s", mem.FormatBytes(most.bytes), most.count, op.Describe(most.array.DType, &most.array.Layout))
	}
	if found.unlisted > most.bytes {
		text += fmt.Sprintf("; %s is in queued operations, gradients or values saved for them", mem.FormatBytes(found.unlisted))
	}
	return text
}

// largestHolders names the plain scopes under top that hold the most. A scope's figure includes its
// regions, and leaves out its plain descendants.
func largestHolders(top *scope, space *mem.Space) (names string, scopes int) {
	held := map[*scope]int64{}
	top.walk(func(p *scope) {
		if p.isRegion() {
			return
		}
		bytes := p.accountIn(space).Live()
		held[p] += bytes
		if p != top {
			up := p.parent
			for up.isRegion() {
				up = up.parent
			}
			held[up] -= bytes
		}
	})
	var holders []*scope
	for p, bytes := range held {
		if bytes > 0 {
			holders = append(holders, p)
		}
	}
	slices.SortFunc(holders, func(a, b *scope) int { return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a.id, b.id)) })
	var shown []string
	for _, p := range holders[:min(len(holders), holdersShown)] {
		name := p.Describe()
		if p == process {
			name = "detached tensors"
		}
		shown = append(shown, fmt.Sprintf("%s (%s)", name, mem.FormatBytes(held[p])))
	}
	return strings.Join(shown, ", "), len(held)
}
