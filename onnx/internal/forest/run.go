package forest

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// lanes is how many pairs of a row and a tree descend together. A byte indexes them with no check.
	lanes = 256
	// maxKeys bounds the keys of a block of rows, so that they stay in the cache.
	maxKeys = 1 << 15
	// sharedDescents is the least work that pays for waking another thread.
	sharedDescents = 2048
)

// Run writes the scores [rows, Targets] of x [rows, width]. Each is summed in the order of the trees.
func Run[X float](f *Forest, t Tables, x, scores []X, width int, host op.Host) error {
	if f.IsWide {
		return run[int64, float64](f, t, x, scores, width, host)
	}
	return run[int32, float32](f, t, x, scores, width, host)
}

type job[K key, W, X float] struct {
	*Forest
	nodes            []node[K]
	entries          []entry[W]
	x, scores        []X
	width, blockRows int
	keys             []K // of a block, for each worker
	host             op.Host
}

func run[K key, W, X float](f *Forest, t Tables, x, scores []X, width int, host op.Host) error {
	rows, workers := len(scores)/f.Targets, parallel.Threads()
	if rows == 0 {
		return nil
	} else if rows*len(f.roots) < sharedDescents {
		workers = 1
	}
	j := &job[K, W, X]{Forest: f, nodes: reinterpret[node[K]](t.Nodes), entries: reinterpret[entry[W]](t.Leaves), x: x, scores: scores, width: width, host: host}
	j.blockRows = max(1, min(lanes, maxKeys/max(len(f.columns), 1), (rows+workers-1)/workers))
	blocks := (rows + j.blockRows - 1) / j.blockRows
	workers = min(workers, blocks)
	memory, err := host.Workspace(workers * j.blockRows * len(f.columns) * int(unsafe.Sizeof(K(0))))
	if err != nil {
		return err
	}
	j.keys = reinterpret[K](memory)
	parallel.Run(workers, blocks, j)
	return host.Err()
}

// Do scores one block of rows.
func (j *job[K, W, X]) Do(worker, block int) {
	first := block * j.blockRows
	rows := min(j.blockRows, len(j.scores)/j.Targets-first)
	keys := j.keys[worker*j.blockRows*len(j.columns):][:rows*len(j.columns)]
	scores := j.scores[first*j.Targets:][:rows*j.Targets]
	if j.host.Err() != nil {
		return
	}
	for row := range rows {
		makeKeys(keys[row*len(j.columns):], j.columns, j.x[(first+row)*j.width:][:j.width])
	}
	if clear(scores); j.aggregate >= Min {
		for i := range scores {
			scores[i] = X(math.NaN())
		}
	}
	var d descent
	passes := 0
	for roots := j.roots; len(roots) > 0; {
		trees := min(lanes/rows, len(roots))
		for active := d.start(roots[:trees], rows, len(j.columns)); active > 0; active = step(&d, active, j.nodes, keys) {
			if passes++; passes%1024 == 0 && j.host.Err() != nil {
				return
			}
		}
		if roots = roots[trees:]; rows == 1 && j.aggregate < Min {
			addVotesOfRow(scores, d.reached[:trees], j.entries)
			continue
		}
		for tree := range trees {
			if leaves := d.reached[tree*rows:][:rows]; j.aggregate >= Min {
				takeExtremes(scores, j.Targets, leaves, j.entries, j.aggregate == Max)
			} else if j.isScalar {
				addScalars(scores, leaves, j.entries)
			} else {
				addVotes(scores, j.Targets, leaves, j.entries)
			}
		}
	}
	j.finish(scores)
}

func makeKeys[K key, X float](keys []K, columns []column, row []X) {
	nan := nanKey[K]()
	for i, col := range columns {
		v := row[col.feature]
		k := keyOf[K](v)
		if unsafe.Sizeof(k) < unsafe.Sizeof(v) {
			rounded := X(float32(v))
			k += K(bit(rounded < v)&^bit(col.roundsDown)) - K(bit(rounded > v)&bit(col.roundsDown))
		}
		if math.IsNaN(float64(v)) {
			k = nan * (2*K(bit(col.nanIsHigh)) - 1)
		}
		keys[i] = k
	}
}

// A descent moves many lanes down by a level at a time, so that their loads overlap.
type descent struct {
	// active lists the lanes that are not yet at a leaf. Each has the index of its node in the low
	// half, then a byte for its own number, and then where its row's keys start.
	active  [lanes]uint64
	reached [lanes]int32
}

// start puts a lane at each root for each row, and returns how many are active.
func (d *descent) start(roots []int32, rows, columns int) (active int) {
	for tree, root := range roots {
		if root < 0 {
			for row := range rows {
				d.reached[uint8(tree*rows+row)] = root
			}
			continue
		}
		lane := uint64(root) | uint64(tree*rows)<<32
		for range rows {
			d.active[uint8(active)] = lane
			lane += 1<<32 | uint64(columns)<<40
			active++
		}
	}
	return active
}

// step moves the active lanes down, and returns how many are still active.
func step[K key](d *descent, active int, nodes []node[K], keys []K) int {
	// Going backwards, a lane that fills a gap has taken its step already.
	for end := active; end > 0; end -= 64 {
		for arrived := advance(d.active[max(end-64, 0):end], nodes, keys); arrived != 0; arrived &= arrived - 1 {
			lane := &d.active[uint8(end-1-bits.TrailingZeros64(arrived))]
			active--
			d.reached[uint8(*lane>>32)], *lane = int32(*lane), d.active[uint8(active)]
		}
	}
	return active
}

// advance moves up to 64 lanes down, and sets a bit for each that reaches a leaf: the lowest for the
// last. No store's address depends on a load, since some processors hold back later loads until they know it.
//
//go:noinline
func advance[K key](group []uint64, nodes []node[K], keys []K) (arrived uint64) {
	for i, lane := range group {
		n := &nodes[uint32(lane)]
		next := uint64(uint32(n.children[bit(keys[lane>>40+uint64(n.column)] > n.threshold)&1]))
		group[i] = lane>>32<<32 | next
		arrived = arrived<<1 + next>>31
	}
	return arrived
}

// addScalars is addVotes for one target and one entry in each leaf.
func addScalars[W, X float](scores []X, leaves []int32, entries []entry[W]) {
	for row, leaf := range leaves[:len(scores)] {
		scores[row] += X(entries[^leaf].weight)
	}
}

// addVotesOfRow is addVotes for the leaves that one row has reached in many trees.
func addVotesOfRow[W, X float](scores []X, leaves []int32, entries []entry[W]) {
	for _, leaf := range leaves {
		at := ^leaf
		for ; entries[at].target < 0; at++ {
			scores[^entries[at].target] += X(entries[at].weight)
		}
		scores[entries[at].target] += X(entries[at].weight)
	}
}

func addVotes[W, X float](scores []X, targets int, leaves []int32, entries []entry[W]) {
	for row, leaf := range leaves {
		at := ^leaf
		for ; entries[at].target < 0; at++ {
			scores[row*targets+int(^entries[at].target)] += X(entries[at].weight)
		}
		scores[row*targets+int(entries[at].target)] += X(entries[at].weight)
	}
}

// takeExtremes is addVotes for Min and Max, where NaN stands for no vote.
func takeExtremes[W, X float](scores []X, targets int, leaves []int32, entries []entry[W], greatest bool) {
	for row, leaf := range leaves {
		for _, e := range entries[^leaf:] {
			score, weight := &scores[row*targets+int(max(e.target, ^e.target))], X(e.weight)
			if math.IsNaN(float64(*score)) || greatest && weight > *score || !greatest && weight < *score {
				*score = weight
			}
			if e.target >= 0 {
				break
			}
		}
	}
}

func (j *job[K, W, X]) finish(scores []X) {
	for i, v := range scores {
		if j.aggregate == Average {
			v /= X(max(len(j.roots), 1))
		} else if j.aggregate >= Min && math.IsNaN(float64(v)) {
			v = 0
		}
		if len(j.base) > 0 {
			v += X(j.base[i%j.Targets])
		}
		scores[i] = v
	}
}

// reinterpret gives the memory of a list another type. Neither type may hold pointers.
func reinterpret[To, From any](list []From) []To {
	var to To
	if len(list) == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&list[0])), uintptr(len(list))*unsafe.Sizeof(list[0])/unsafe.Sizeof(to))
}
