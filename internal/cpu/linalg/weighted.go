package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// mixWork is about how many terms a task of a mixing adds.
	mixWork = 1 << 15
	// mixLanes is how many lines are transposed at once, when the last axis is mixed.
	mixLanes = 64
	// maxMixLine is the longest such line, with its result.
	maxMixLine = 4096
)

// A mixing is one call of TakeWeighted or SpreadWeighted. Both multiply each of a stack of
// matrices by one sparse matrix, which they first list row by row.
type mixing struct {
	kernelSet
	team
	src, dst matrix // the first of each stack
	items    int

	ends    []int // of each row's terms
	offsets []int // of the rows of src
	weights unsafe.Pointer

	doubles                bool // each element of the last axis is just repeated, as in most nearest upsampling
	transposes             bool // src has one column, so the items become the columns of a copy
	taskItems, taskRows    int
	rowBlocks              int
	tasks, chunkTasks      int
	srcScratch, dstScratch int // offsets
}

var mixings = sync.Pool{New: func() any { return new(mixing) }}

// Weighted runs op.TakeWeighted and op.SpreadWeighted.
func Weighted(call *op.Call) error {
	m := mixings.Get().(*mixing)
	err := m.compute(call)
	*m = mixing{}
	mixings.Put(m)
	return err
}

func (m *mixing) compute(call *op.Call) error {
	in, out, axis, terms := &call.In[0], &call.Out[0], call.Args.Axis(), call.In[1].Len()
	m.kernelSet, m.items = newKernelSet(in.DType), 1
	for _, size := range out.Shape[:axis] {
		m.items *= size
	}
	rows := out.Shape[axis]
	cols := out.Len() / (m.items * rows)
	m.src, m.dst = dense(in.Data, in.Shape[axis], cols, m.size), dense(out.Data, rows, cols, m.size)
	m.sizeTeam(call.Host, &m.kernelSet, float64(m.items*cols)*float64(terms+rows)*readCost)

	m.transposes = cols == 1 && m.items >= 16 && m.src.rows > 0 && (m.src.rows+rows)*m.size <= maxMixLine*4
	step := m.src.down
	if m.transposes {
		m.taskItems, m.taskRows, step = mixLanes, rows, mixLanes*m.size
		m.srcScratch, m.dstScratch = m.reserve(m.src.rows*step), m.reserve(rows*step)
	} else {
		rowWork := cols * (terms/rows + 1)
		m.taskRows = min(rows, ceilDiv(mixWork, rowWork))
		m.taskItems = ceilDiv(mixWork, rowWork*m.taskRows)
	}
	m.rowBlocks = ceilDiv(rows, m.taskRows)
	m.tasks = ceilDiv(m.items, m.taskItems) * m.rowBlocks
	m.chunkTasks = ceilDiv(m.tasks, maxChunks)

	memory, err := borrowSized(call.Host, 8*(rows+1+terms)+m.size*terms+8)
	if err != nil {
		return err
	}
	words := unsafe.Slice((*int)(memory), rows+1+terms)
	m.ends, m.offsets, m.weights = words[:rows+1], words[rows+1:], unsafe.Add(memory, 8*len(words))
	switch narrow := call.In[1].DType == op.Int32; {
	case m.size == 4 && narrow:
		err = listTerms[float32, int32](m, call, step)
	case m.size == 4:
		err = listTerms[float32, int64](m, call, step)
	case narrow:
		err = listTerms[float64, int32](m, call, step)
	default:
		err = listTerms[float64, int64](m, call, step)
	}
	if err == nil {
		m.doubles = m.transposes && m.isDoubling(step)
		_, err = m.borrow(0)
	}
	if err != nil {
		return err
	}
	return m.run(ceilDiv(m.tasks, m.chunkTasks), m)
}

// listTerms lists the terms that are not 0 by their row of the result. Rows of the source are step bytes apart.
func listTerms[T vec.Float, P int32 | int64](m *mixing, call *op.Call, step int) error {
	positions, width := unsafe.Slice((*P)(call.In[1].Data), len(m.offsets)), call.In[1].Shape[1]
	given, listed := unsafe.Slice((*T)(call.In[2].Data), len(m.offsets)), unsafe.Slice((*T)(m.weights), len(m.offsets))
	outside := func() error { return op.Errorf(op.ErrIndex, "a position is outside axis %d", call.Args.Axis()) }
	if call.Op == op.TakeWeighted {
		for i, end := 0, 0; i < m.dst.rows; i += 4096 {
			if end = listRows(m, positions, given, i, width, end, step); end < 0 {
				return outside()
			} else if err := m.host.Err(); err != nil {
				return err
			}
		}
		return nil
	}
	// The positions are rows of the result, so the terms are sorted by counting.
	clear(m.ends)
	for pass := range 2 {
		for from := range m.src.rows {
			if from%4096 == 4095 && m.host.Err() != nil {
				return m.host.Err()
			}
			for term := from * width; term < (from+1)*width; term++ {
				switch to := positions[term]; {
				case uint64(to) >= uint64(m.dst.rows):
					return outside()
				case given[term] == 0:
				case pass == 0:
					m.ends[to+1]++
				case m.ends[to] < len(listed): // it is, unless a borrowed operand changes meanwhile
					m.offsets[m.ends[to]], listed[m.ends[to]] = from*step, given[term]
					m.ends[to]++
				}
			}
		}
		for i := 1; pass == 0 && i < len(m.ends); i++ {
			m.ends[i] += m.ends[i-1]
		}
	}
	return nil
}

// listRows lists up to 4096 rows of a TakeWeighted from the first on, after end earlier terms. It
// returns the new end, or -1 for a position that is out of range.
func listRows[T vec.Float, P int32 | int64](m *mixing, positions []P, given []T, first, width, end, step int) int {
	offsets, listed, limit := unsafe.Pointer(unsafe.SliceData(m.offsets)), m.weights, uint64(m.src.rows)
	ends, term := m.ends[first:min(first+4096, m.dst.rows)], first*width
	given = given[:len(positions)]
	for i := range ends {
		for last := min(term+width, len(positions)); term < last; term++ {
			from, weight := positions[term], given[term]
			if uint64(from) >= limit {
				return -1
			}
			*(*int)(unsafe.Add(offsets, end*int(unsafe.Sizeof(end)))), *(*T)(unsafe.Add(listed, end*int(unsafe.Sizeof(weight)))) = int(from)*step, weight
			if weight != 0 {
				end++
			}
		}
		ends[i] = end
	}
	return end
}

func (m *mixing) isDoubling(step int) bool {
	for i := range m.dst.rows {
		if m.size != 4 || m.ends[i] != i+1 || m.offsets[i] != i/2*step || read[float32](m.weights, 4*i) != 1 {
			return false
		}
	}
	return m.dst.rows == 2*m.src.rows
}

func double(dst []uint64, src []uint32) {
	for i, v := range src[:len(dst)] {
		dst[i] = uint64(v) * (1<<32 + 1)
	}
}

// Do runs the tasks of one chunk.
func (m *mixing) Do(worker, chunk int) {
	th := m.thread(worker)
	for task := chunk * m.chunkTasks; task < min((chunk+1)*m.chunkTasks, m.tasks); task++ {
		first, row := task/m.rowBlocks*m.taskItems, task%m.rowBlocks*m.taskRows
		items := min(m.taskItems, m.items-first)
		if n := items * m.src.rows; m.doubles {
			if !th.proceed(n * readCost) {
				return
			}
			double(unsafe.Slice((*uint64)(m.dst.denseItem(first).data), n), unsafe.Slice((*uint32)(m.src.denseItem(first).data), n))
			continue
		}
		if !m.transposes {
			for item := first; item < first+items; item++ {
				if !m.mix(&th, m.dst.denseItem(item), m.src.denseItem(item).data, row) {
					return
				}
			}
			continue
		}
		lanes := func(scratch, rows int) matrix {
			return matrix{th.scratch(scratch), rows, items, mixLanes * m.size, m.size}
		}
		lines := func(of matrix) matrix { return dense(of.denseItem(first).data, items, of.rows, m.size) }
		src, dst := lanes(m.srcScratch, m.src.rows), lanes(m.dstScratch, m.dst.rows)
		if m.move(src, lines(m.src).transposed()); !m.mix(&th, dst, src.data, 0) {
			return
		}
		m.move(lines(m.dst), dst.transposed())
	}
}

// Adding to -0 changes nothing, so from these starts a single weight of 1 copies exactly.
var negativeZero32, negativeZero64 = uint32(1 << 31), uint64(1 << 63)

// mix computes a task's rows of dst, from the given one on, and reports whether it finished.
func (m *mixing) mix(th *thread, dst matrix, src unsafe.Pointer, first int) bool {
	s, start := tapSum{src: src, starts: unsafe.Pointer(&negativeZero32), rows: 1, n: dst.cols}, 0
	if m.size == 8 {
		s.starts = unsafe.Pointer(&negativeZero64)
	}
	if first > 0 {
		start = m.ends[first-1]
	}
	for i := first; i < min(first+m.taskRows, dst.rows); i++ {
		if s.taps = m.ends[i] - start; !th.proceed((s.taps + 1) * dst.cols) {
			return false
		}
		if s.taps <= 0 {
			clear(dst.rowBytes(i))
			continue
		}
		s.dst, s.offsets, s.weights = unsafe.Add(dst.data, i*dst.down), &m.offsets[start], unsafe.Add(m.weights, start*m.size)
		m.sumTaps(&s)
		start = m.ends[i]
	}
	return true
}
