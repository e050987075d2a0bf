package cpu

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A key is an unsigned number that sorts as its element does.
type key interface{ uint32 | uint64 }

// An entry is an element of a line that is being sorted.
type entry[K key] struct{ key, pos K }

func (e entry[K]) before(f entry[K]) bool { return e.key < f.key || e.key == f.key && e.pos < f.pos }

// prefersHeap reports whether a heap finds the first k of n faster than a sort.
func prefersHeap(k, n int) bool { return k <= n/32 || k <= 4 && k < n }

func runSort(j *job) error {
	a := j.Args.Sort()
	j.findLines(a.Axis)
	n := j.lines.len
	p := plan{units: j.walk.len, cost: 16*n + 256, buffered: true, body: sortLines[uint32]}
	entries, entryBytes := 2*n, 8
	if prefersHeap(a.Count, n) {
		entries, p.cost = a.Count, 2*n+64*a.Count
	}
	if j.src.dtype.Size() == 8 || uint64(n) > math.MaxUint32 {
		entryBytes, p.body = 16, sortLines[uint64]
	}
	p.extra = min(entries, maxBytes/entryBytes) * entryBytes
	return j.run(p)
}

func sortLines[K key](j *job, t thread, from, to int) (err error) {
	var c cursor
	count := j.Args.Sort().Count
	for c.start(&j.walk, from, to); c.nextRun(1); {
		line := tile{j.src.at(c.offsets[0]), 1, j.lines.len, 0, j.lines.inStep}
		var sorted []entry[K]
		if prefersHeap(count, line.cols) {
			sorted, err = selectFirst[K](j, t, &line)
		} else {
			sorted, err = sortAll[K](j, t, &line)
		}
		if err == nil {
			err = writeSorted(j, sorted[:count], &line, c.offsets[1])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// loadKeyed loads n elements of a line, as floats or as integers as wide as K.
func loadKeyed[K key](t thread, line *tile, from, n int) operand {
	src, dtype := tile{line.at(from * line.step), 1, n, 0, line.step}, computeType(line.dtype)
	if dtype.Size() < int(unsafe.Sizeof(K(0))) {
		switch {
		case dtype == op.Float32:
			dtype = op.Float64
		case unsafe.Sizeof(K(0)) == 4:
			dtype = op.Int32
		default:
			dtype = op.Int64
		}
	}
	return operand{t.loadAs(dtype, &src), dtype}
}

// keyOf turns the bits of an element into its key.
func keyOf[K key](bits K, isFloat, descending bool) K {
	width := unsafe.Sizeof(bits) * 8
	sign := K(1) << (width - 1)
	k := bits ^ sign
	if isFloat {
		infinity := K(0x7ff) << (width - 12)
		if width == 32 {
			infinity = 0xff << 23
		}
		// Negating the magnitude gives both zeros one key.
		magnitude, negative := bits&^sign, -(bits >> (width - 1))
		if k = sign + (magnitude ^ negative - negative); magnitude > infinity {
			k = ^K(0)
		}
	}
	return k ^ -K(bit(descending))
}

func sortAll[K key](j *job, t thread, line *tile) ([]entry[K], error) {
	n, descending, pace := line.cols, j.Args.Sort().Descending, pacer{host: j.Host}
	entries := slice[entry[K]](t.extra, 2*n)
	for from := 0; from < n; from += blockLen {
		part := entries[from:min(from+blockLen, n)]
		values := loadKeyed[K](t, line, from, len(part))
		isFloat := op.Floats.Has(values.dtype)
		for i, bits := range slice[K](values.data, len(part)) {
			part[i] = entry[K]{keyOf(bits, isFloat, descending), K(from + i)}
		}
		if err := pace.did(len(part)); err != nil {
			return nil, err
		}
	}
	if n <= 64 {
		insertionSort(entries[:n])
		return entries[:n], nil
	}
	return radixSort(j, entries[:n], entries[n:])
}

func insertionSort[K key](entries []entry[K]) {
	for i, e := range entries {
		for ; i > 0 && e.key < entries[i-1].key; i-- {
			entries[i] = entries[i-1]
		}
		entries[i] = e
	}
}

// radixSort sorts stably by one byte after another, and returns whichever of
// entries and spare holds the result.
func radixSort[K key](j *job, entries, spare []entry[K]) ([]entry[K], error) {
	var varying K // the bits in which some keys differ
	if err := j.inPieces(func(from, to int) { varying |= differences(entries[from:to], entries[0].key) }); err != nil {
		return nil, err
	}
	for shift := uint(0); shift < uint(unsafe.Sizeof(K(0))*8); shift += 8 {
		if uint8(varying>>shift) == 0 {
			continue
		}
		var slots [256]int
		if err := j.inPieces(func(from, to int) { countDigits(&slots, entries[from:to], shift) }); err != nil {
			return nil, err
		}
		next := 0
		for digit, count := range &slots {
			slots[digit], next = next, next+count
		}
		if err := j.inPieces(func(from, to int) { distribute(spare, &slots, entries[from:to], shift) }); err != nil {
			return nil, err
		}
		entries, spare = spare, entries
	}
	return entries, nil
}

func differences[K key](entries []entry[K], from K) (bits K) {
	for _, e := range entries {
		bits |= e.key ^ from
	}
	return bits
}

func countDigits[K key](counts *[256]int, entries []entry[K], shift uint) {
	for _, e := range entries {
		counts[uint8(uint64(e.key)>>(shift&63))]++
	}
}

func distribute[K key](dst []entry[K], slots *[256]int, entries []entry[K], shift uint) {
	for _, e := range entries {
		slot := &slots[uint8(uint64(e.key)>>(shift&63))]
		dst[*slot] = e
		*slot++
	}
}

// selectFirst keeps the best Count entries in a heap whose root is the worst of them.
func selectFirst[K key](j *job, t thread, line *tile) ([]entry[K], error) {
	const stretch = 64 // elements that one vector maximum can rule out
	heap, descending, pace := slice[entry[K]](t.extra, j.Args.Sort().Count), j.Args.Sort().Descending, pacer{host: j.Host}
	for i := range heap {
		heap[i] = entry[K]{^K(0), ^K(0)}
		if err := pace.did(1); err != nil {
			return nil, err
		}
	}
	for from := 0; from < line.cols; from += blockLen {
		n, work := min(blockLen, line.cols-from), blockLen
		values := loadKeyed[K](t, line, from, n)
		isFloat := op.Floats.Has(values.dtype)
		for start := 0; start < n; start += stretch {
			part := slice[K](values.data, n)[start:min(start+stretch, n)]
			if isFloat && descending && keyOf(greatestFloat(part), true, true) > heap[0].key {
				continue
			}
			for i, bits := range part {
				if e := (entry[K]{keyOf(bits, isFloat, descending), K(from + start + i)}); e.before(heap[0]) {
					replaceRoot(heap, e)
					work += siftWork
				}
			}
		}
		if err := pace.did(work); err != nil {
			return nil, err
		}
	}
	for n := len(heap) - 1; n > 0; n-- {
		worst := heap[0]
		replaceRoot(heap[:n], heap[n])
		heap[n] = worst
		if err := pace.did(siftWork); err != nil {
			return nil, err
		}
	}
	return heap, nil
}

// greatestFloat takes and returns the bits of floats.
func greatestFloat[K key](bits []K) K {
	if unsafe.Sizeof(bits[0]) == 4 {
		return K(math.Float32bits(vec.Max(slice[float32](unsafe.Pointer(&bits[0]), len(bits)))))
	}
	return K(math.Float64bits(vec.Max(slice[float64](unsafe.Pointer(&bits[0]), len(bits)))))
}

// siftWork is the rough cost of replaceRoot, in elements read.
const siftWork = 16

func replaceRoot[K key](heap []entry[K], e entry[K]) {
	at := 0
	for child := 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child].before(heap[child+1]) {
			child++
		}
		if !e.before(heap[child]) {
			break
		}
		heap[at] = heap[child]
	}
	heap[at] = e
}

// writeSorted writes one line of each output. It reads the values again, because
// keys forget the sign of zero.
func writeSorted[K key](j *job, sorted []entry[K], line *tile, offset int) error {
	step, pace := j.lines.outStep, pacer{host: j.Host}
	for from := 0; from < len(sorted); from += blockLen {
		part, at := sorted[from:min(from+blockLen, len(sorted))], offset+from*step
		positions := tile{operandOf(&j.Out[1]).at(at), 1, len(part), 0, step}
		for i, e := range part {
			*element[int64](positions.data, i*step) = int64(e.pos)
		}
		dst, starts := tile{j.dst.at(at), 1, len(part), 0, step}, tile{line.operand, 1, len(part), 0, 0}
		if !pickers[line.dtype][op.Int64](indexed{dst, starts, positions, line.cols, line.step}) {
			return errIndex(j.Args.Sort().Axis, line.cols) // only a race on the output gets here
		}
		if err := pace.did(len(part)); err != nil {
			return err
		}
	}
	return nil
}
