// Package forest evaluates ensembles of decision trees.
//
// Every kind of test becomes a comparison of integers, so that a step down a tree has no branch to
// mispredict. To that end each row's features are first converted to keys, which have the order of
// the numbers. A feature has a column of keys for each way in which the trees treat its NaNs and
// its rounding.
package forest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// A Mode is the test of a split. The values are those of ONNX's TreeEnsemble.
type Mode uint8

// The modes.
const (
	LessEqual Mode = iota
	Less
	GreaterEqual
	Greater
	Equal
	NotEqual
	Member
)

// An Aggregate combines the weights that the trees give a target. The values are those of ONNX.
type Aggregate uint8

// The aggregates.
const (
	Average Aggregate = iota
	Sum
	Min
	Max
)

// Limits that keep every index within an int32.
const (
	MaxItems   = 1 << 28 // of splits, members, leaves and weights
	MaxTargets = 1 << 24
)

// A Split is an inner node. A child is the index of a split, or the complement of that of a leaf.
type Split struct {
	Threshold   float64
	Feature     int32
	True, False int32
	Mode        Mode
	NaNIsTrue   bool
}

// A Vote is a weight that a leaf gives to a target.
type Vote struct {
	Leaf, Target int32
	Weight       float64
}

// A Spec describes an ensemble. Trees may share splits and leaves. The caller checks that each index
// is in range, since only it can name the node at fault.
type Spec struct {
	Roots   []int32
	Splits  []Split
	Members map[int32][]float64 // of each split with that mode
	Leaves  int
	Votes   []Vote
	Targets int
	// Base is added to the results. It is empty, or has a value for each target.
	Base      []float64
	Aggregate Aggregate
}

// A CycleError gives the index of a split that can be reached from itself.
type CycleError int32

func (e CycleError) Error() string { return fmt.Sprintf("its node %d is its own descendant", int32(e)) }

type (
	key   interface{ int32 | int64 }
	float interface{ float32 | float64 }
)

// A node leads to its second child if a key is above the threshold. A negative child is the
// complement of the index of a leaf's first entry.
type node[K key] struct {
	threshold K
	column    uint32
	children  [2]int32
}

// An entry is a vote. Its target is complemented if the leaf has another entry after it.
type entry[W float] struct {
	weight W
	target int32
}

// A column says how a feature becomes a key.
type column struct {
	feature   int32
	nanIsHigh bool
	// A float64 is rounded to the float32 of the thresholds in the direction that keeps a test exact.
	roundsDown bool
}

// A Forest is a compiled ensemble, less its tables.
type Forest struct {
	// Features is the least width of a row.
	Features, Targets int
	// IsWide says that it needs float64 rows.
	IsWide bool

	roots     []int32
	columns   []column
	base      []float64
	aggregate Aggregate
	isScalar  bool // there is one target, and one entry in each leaf
}

// Tables hold the nodes and the leaves, which the caller keeps where its budget counts them.
type Tables struct{ Nodes, Leaves []byte }

// Compile checks an ensemble for cycles, and lays it out for [Run].
func Compile(s *Spec) (*Forest, Tables, error) {
	size := len(s.Splits) + s.Leaves + len(s.Votes)
	isNarrow := func(v float64) bool { return float64(float32(v)) == v || math.IsNaN(v) }
	f := &Forest{Targets: s.Targets, base: s.Base, aggregate: s.Aggregate}
	f.IsWide = slices.ContainsFunc(s.Splits, func(s Split) bool { return !isNarrow(s.Threshold) }) ||
		slices.ContainsFunc(s.Votes, func(v Vote) bool { return !isNarrow(v.Weight) })
	for _, set := range s.Members {
		size += len(set)
		f.IsWide = f.IsWide || slices.ContainsFunc(set, func(v float64) bool { return !isNarrow(v) })
	}
	if size > MaxItems {
		return nil, Tables{}, fmt.Errorf("its trees have %d parts, and the limit is %d: %w", size, MaxItems, errors.ErrUnsupported)
	}
	parents, err := countParents(s)
	if err != nil {
		return nil, Tables{}, err
	} else if f.IsWide {
		return f, compile[int64, float64](f, s, parents), nil
	}
	return f, compile[int32, float32](f, s, parents), nil
}

// countParents returns how many roots and splits lead to each split, unless there is a cycle.
func countParents(s *Spec) ([]int32, error) {
	const open = -1 // the count of a split on the path to the current one
	parents := make([]int32, len(s.Splits))
	type visit struct{ split, next int32 }
	var path []visit
	for _, child := range s.Roots {
		for {
			switch {
			case child < 0:
			case parents[child] == open:
				return nil, CycleError(child)
			case parents[child] > 0:
				parents[child]++
			default:
				parents[child], path = open, append(path, visit{split: child})
			}
			for len(path) > 0 && path[len(path)-1].next == 2 {
				parents[path[len(path)-1].split], path = 1, path[:len(path)-1]
			}
			if len(path) == 0 {
				break
			}
			last := &path[len(path)-1]
			child = [2]int32{s.Splits[last.split].True, s.Splits[last.split].False}[last.next]
			last.next++
		}
	}
	return parents, nil
}

type compiler[K key] struct {
	*Forest
	nodes   []node[K]
	indices map[uint64]uint32 // of the columns
}

func compile[K key, W float](f *Forest, s *Spec, parents []int32) Tables {
	entries, starts := layLeaves[W](s)
	f.isScalar = f.Targets == 1 && !slices.ContainsFunc(entries, func(e entry[W]) bool { return e.target < 0 })
	resolve := func(child int32) int32 {
		if child < 0 {
			return ^starts[^child]
		}
		return child
	}
	for _, root := range s.Roots {
		f.roots = append(f.roots, resolve(root))
	}
	c := compiler[K]{Forest: f, nodes: make([]node[K], len(s.Splits)), indices: map[uint64]uint32{}}
	for i, split := range s.Splits {
		if parents[i] == 0 {
			continue
		}
		members := s.Members[int32(i)]
		if split.Mode == Equal || split.Mode == NotEqual {
			members = []float64{split.Threshold}
		}
		// LightGBM's sets of categories are exported as chains of tests, which one search can replace.
		for split.Mode == Equal && split.False > int32(i) && parents[split.False] == 1 {
			next := s.Splits[split.False]
			if next.Mode != Equal || next.Feature != split.Feature || next.True != split.True {
				break
			}
			parents[split.False], members = 0, append(members, next.Threshold)
			split.False, split.NaNIsTrue = next.False, split.NaNIsTrue || next.NaNIsTrue
		}
		split.True, split.False = resolve(split.True), resolve(split.False)
		made := c.lower(split, members) // which may move the nodes
		c.nodes[i] = made
	}
	return Tables{reinterpret[byte](c.nodes), reinterpret[byte](entries)}
}

// layLeaves returns the entries, and the index of each leaf's first.
func layLeaves[W float](s *Spec) (entries []entry[W], starts []int32) {
	matters := func(v Vote) bool { return v.Weight != 0 || s.Aggregate >= Min }
	starts = make([]int32, s.Leaves)
	for _, v := range s.Votes {
		if matters(v) {
			starts[v.Leaf]++
		}
	}
	total := int32(1) // the first entry is for leaves with no votes
	for leaf, count := range starts {
		if total += count; count > 0 {
			starts[leaf] = ^total
		}
	}
	entries = make([]entry[W], total)
	if s.Aggregate >= Min {
		entries[0].weight = W(math.NaN())
	}
	// Each leaf is filled from its end, which is complemented until its last entry is written.
	for _, v := range slices.Backward(s.Votes) {
		if !matters(v) {
			continue
		}
		end, target := starts[v.Leaf], ^v.Target
		if end < 0 {
			end, target = ^end, v.Target
		}
		entries[end-1], starts[v.Leaf] = entry[W]{W(v.Weight), target}, end-1
	}
	return entries, starts
}

func (c *compiler[K]) lower(s Split, members []float64) node[K] {
	switch s.Mode {
	case LessEqual, Less:
		return c.compare(column{s.Feature, !s.NaNIsTrue, s.Mode == Less}, s.Threshold, s.True, s.False, s.False)
	case GreaterEqual, Greater:
		return c.compare(column{s.Feature, s.NaNIsTrue, s.Mode == GreaterEqual}, s.Threshold, s.False, s.True, s.False)
	case NotEqual:
		s.True, s.False, s.NaNIsTrue = s.False, s.True, false
	}
	members = slices.DeleteFunc(members, math.IsNaN)
	if slices.Sort(members); len(members) == 0 {
		return c.compare(column{s.Feature, !s.NaNIsTrue, false}, math.NaN(), s.True, s.False, s.False)
	}
	return c.search(s, members)
}

// compare returns a node that leads to low for a feature under the threshold, and for one that equals
// it unless the column rounds down. If the threshold is NaN, every number leads to unordered.
func (c *compiler[K]) compare(col column, threshold float64, low, high, unordered int32) node[K] {
	id := uint64(col.feature)<<2 | uint64(bit(col.nanIsHigh)<<1|bit(col.roundsDown))
	index, known := c.indices[id]
	if !known {
		index = uint32(len(c.columns))
		c.indices[id], c.columns = index, append(c.columns, col)
		c.Features = max(c.Features, int(col.feature)+1)
	}
	n := node[K]{keyOf[K](threshold) - K(bit(col.roundsDown)), index, [2]int32{low, high}}
	if math.IsNaN(threshold) {
		if n.threshold = nanKey[K]() - 1; unordered == high {
			n.threshold = -nanKey[K]()
		}
	}
	return n
}

// search returns the top of a binary search for a feature among sorted members.
func (c *compiler[K]) search(s Split, members []float64) node[K] {
	add := func(n node[K]) int32 {
		c.nodes = append(c.nodes, n)
		return int32(len(c.nodes) - 1)
	}
	among := func(part []float64) int32 {
		if len(part) == 0 {
			return s.False
		}
		return add(c.search(s, part))
	}
	middle := len(members) / 2
	below, above := among(members[:middle]), among(members[middle+1:])
	notBelow := add(c.compare(column{s.Feature, !s.NaNIsTrue, false}, members[middle], s.True, above, 0))
	return c.compare(column{s.Feature, true, true}, members[middle], below, notBelow, 0)
}

// keyOf returns an integer with the order of a number, such that neighbouring floats of K's size have
// neighbouring keys.
func keyOf[K key, X float](v X) K {
	if unsafe.Sizeof(K(0)) == 4 {
		bits := int32(math.Float32bits(float32(v)))
		return K((bits&math.MaxInt32 ^ bits>>31) - bits>>31)
	}
	bits := int64(math.Float64bits(float64(v)))
	return K((bits&math.MaxInt64 ^ bits>>63) - bits>>63)
}

// nanKey is above the key of every number.
func nanKey[K key]() K { return keyOf[K](math.Inf(1)) + 2 }

func bit(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}
