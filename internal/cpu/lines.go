package cpu

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A lineFunc computes one dense line from another, which may be the same.
type lineFunc func(j *job, dst, src unsafe.Pointer) error

// lineState describes the lines along an axis. j.walk visits their starts in
// the input and the output.
type lineState struct {
	len             int
	inStep, outStep int
	group           int      // lines that are gathered together
	dtype           op.DType // that compute sees
	compute         lineFunc
	weight, bias    unsafe.Pointer
}

var lineFuncs = [op.NumDTypes]*[op.NumCodes]lineFunc{
	op.Float32: floatLineFuncs[float32](),
	op.Float64: floatLineFuncs[float64](),
	op.Int64:   {op.CumSum: cumSum[int64, int64]},
}

func floatLineFuncs[T float]() *[op.NumCodes]lineFunc {
	return &[op.NumCodes]lineFunc{
		op.CumSum:     cumSum[T, float64],
		op.Softmax:    softmax[T],
		op.LogSoftmax: softmax[T],
		op.LayerNorm:  layerNorm[T],
		op.RMSNorm:    rmsNorm[T],
	}
}

func (j *job) findLines(axis int) {
	in, out, l := &j.In[0], &j.Out[0], &j.lines
	j.dst, j.src = operandOf(out), operandOf(in)
	j.walk.over(allAxes&^(1<<axis), &in.Layout, &out.Layout)
	l.len, l.inStep, l.outStep = in.Shape[axis], in.Strides[axis], 1
	if l.len == 1 {
		l.inStep = 1
	} else {
		for _, size := range in.Shape[axis+1 : in.Rank] {
			l.outStep *= size
		}
	}
}

func runAlongAxis(j *job) error { return j.runLines(j.Args.Axis()) }

func runNorm(j *job) (err error) {
	if j.lines.weight, err = j.denseVector(1); err != nil {
		return err
	}
	if j.lines.bias, err = j.denseVector(2); err != nil {
		return err
	}
	return j.runLines(j.In[0].Rank - 1)
}

// denseVector returns an optional input in its compute type, with no gaps, and
// apart from the output.
func (j *job) denseVector(input int) (unsafe.Pointer, error) {
	if input >= len(j.In) {
		return nil, nil
	}
	in := &j.In[input]
	if in.IsDense() && !isHalf(in.DType) && in.Data != j.Out[0].Data {
		return in.Data, nil
	}
	dense := op.Array{DType: computeType(in.DType), Layout: in.Layout}
	memory, err := j.borrow(1, in.Len()*dense.DType.Size())
	if err != nil {
		return nil, err
	}
	dense.Data, dense.Strides[0] = unsafe.Pointer(&memory[0]), 1
	return dense.Data, j.copyArray(&dense, in)
}

func (j *job) runLines(axis int) error {
	j.findLines(axis)
	l := &j.lines
	l.dtype = computeType(j.dst.dtype)
	l.compute, l.group = lineFuncs[l.dtype][j.Op], 1
	bytes := l.len * l.dtype.Size()
	p := plan{units: j.walk.len, cost: 4*l.len + 256, buffered: j.src.dtype != l.dtype, body: computeLines}
	if l.inStep > 1 || l.outStep > 1 {
		l.group = max(min(2*lineGroup, j.walk.axes[0].size, maxWorkspace/bytes), 1)
		p.together = l.group
	}
	if l.outStep > 1 || j.dst.dtype != l.dtype {
		p.extra = l.group * bytes
	}
	return j.run(p)
}

func computeLines(j *job, t thread, from, to int) error {
	l, across := &j.lines, &j.walk.axes[0].steps
	var c cursor
	for c.start(&j.walk, from, to); c.nextRun(l.group); {
		src := tile{j.src.at(c.offsets[0]), c.cols, l.len, across[0], l.inStep}
		dst := tile{j.dst.at(c.offsets[1]), c.cols, l.len, across[1], l.outStep}
		work := dst
		if t.extra != nil {
			work = dst.packed(operand{t.extra, l.dtype})
		}
		if src.dtype != l.dtype || src.step != 1 {
			if err := j.convertLines(t, &work, &src); err != nil {
				return err
			}
			src = work
		}
		for i := range work.rows {
			if err := l.compute(j, work.at(i*work.rowStep).data, src.at(i*src.rowStep).data); err != nil {
				return err
			}
		}
		if t.extra != nil {
			if err := j.convertLines(t, &dst, &work); err != nil {
				return err
			}
		}
	}
	return nil
}

// convertLines is convert for a few rows of any length.
func (j *job) convertLines(t thread, dst, src *tile) error {
	pace, cols := pacer{host: j.Host}, blockLen/dst.rows
	for at := 0; at < dst.cols; at += cols {
		n := min(cols, dst.cols-at)
		to := tile{dst.at(at * dst.step), dst.rows, n, dst.rowStep, dst.step}
		from := tile{src.at(at * src.step), src.rows, n, src.rowStep, src.step}
		t.convert(&to, &from)
		if err := pace.did(to.len()); err != nil {
			return err
		}
	}
	return nil
}

// inPieces calls f on consecutive ranges of a line, and polls between them.
func (j *job) inPieces(f func(from, to int)) error {
	for from, n := 0, j.lines.len; ; from += pieceLen {
		if f(from, min(from+pieceLen, n)); from+pieceLen >= n {
			return nil
		}
		if err := j.Host.Err(); err != nil {
			return err
		}
	}
}

func cumSum[T, Total number](j *job, dst, src unsafe.Pointer) error {
	y, x := slice[T](dst, j.lines.len), slice[T](src, j.lines.len)
	var total Total
	return j.inPieces(func(from, to int) { total = runningSums(y[from:to], x[from:to], total) })
}

// runningSums is unrolled, since counting would cost more than adding integers does.
func runningSums[T, Total number](y, x []T, sum Total) Total {
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a := sum + Total(x[0])
		b := a + Total(x[1])
		c := b + Total(x[2])
		sum = c + Total(x[3])
		y[0], y[1], y[2], y[3] = T(a), T(b), T(c), T(sum)
	}
	for i, v := range x {
		sum += Total(v)
		y[i] = T(sum)
	}
	return sum
}

// softmax does LogSoftmax too.
func softmax[T float](j *job, dst, src unsafe.Pointer) error {
	y, x := slice[T](dst, j.lines.len), slice[T](src, j.lines.len)
	peak, sum := x[0], 0.0
	if err := j.inPieces(func(from, to int) { peak = max(peak, vec.Max(x[from:to])) }); err != nil {
		return err
	}
	if j.Op == op.LogSoftmax {
		if err := j.inPieces(func(from, to int) { sum += vec.SumExp(x[from:to], peak) }); err != nil {
			return err
		}
		log := math.Log(sum)
		if sum < 1+0x1p-12 {
			// The peak's own 1 has rounded the rest away, and they are all of its log-probability.
			rest := 0.0
			if err := j.inPieces(func(from, to int) { rest += sumExpBelow(x[from:to], peak) }); err != nil {
				return err
			}
			log = math.Log1p(rest)
		}
		return j.inPieces(func(from, to int) { vec.SubTwice(y[from:to], x[from:to], peak, T(log)) })
	}
	if err := j.inPieces(func(from, to int) { sum += vec.ExpSum(y[from:to], x[from:to], peak) }); err != nil {
		return err
	}
	return j.inPieces(func(from, to int) { vec.MulScalar(y[from:to], y[from:to], T(1/sum)) })
}

// sumExpBelow is vec.SumExp without the peak, which occurs at most once.
func sumExpBelow[T float](x []T, peak T) float64 {
	if at := vec.Index(x, peak); at < len(x) {
		return vec.SumExp(x[:at], peak) + vec.SumExp(x[at+1:], peak)
	}
	return vec.SumExp(x, peak)
}

func layerNorm[T float](j *job, dst, src unsafe.Pointer) error {
	l := &j.lines
	y, x := slice[T](dst, l.len), slice[T](src, l.len)
	if l.len <= pieceLen {
		moments := foldMoments(x)
		return normalize(j, y, x, moments.x, moments.y)
	}
	var sum, squares float64
	if err := j.inPieces(func(from, to int) { sum += vec.Sum(x[from:to]) }); err != nil {
		return err
	}
	mean := sum / float64(l.len)
	addSquares := func(from, to int) { squares += vec.SumSquares(x[from:to], mean) }
	err := j.inPieces(addSquares)
	if err == nil && meanIsTooRough[T](mean, squares) {
		sum, squares = 0, 0
		if err = j.inPieces(func(from, to int) { sum += sumOfGaps(x[from:to], x[0]) }); err == nil {
			mean = float64(x[0]) + sum/float64(l.len)
			err = j.inPieces(addSquares)
		}
	}
	if err != nil {
		return err
	}
	return normalize(j, y, x, mean, squares)
}

func rmsNorm[T float](j *job, dst, src unsafe.Pointer) error {
	y, x := slice[T](dst, j.lines.len), slice[T](src, j.lines.len)
	var squares float64
	if err := j.inPieces(func(from, to int) { squares += vec.SumSquares(x[from:to], 0) }); err != nil {
		return err
	}
	return normalize(j, y, x, 0, squares)
}

// normalize finishes a norm, given the sum of the squares of x - mean.
func normalize[T float](j *job, y, x []T, mean, squares float64) error {
	l := &j.lines
	scale := 1 / math.Sqrt(squares/float64(l.len)+j.Args.Norm().Epsilon)
	return j.inPieces(func(from, to int) {
		vec.Normalize(y[from:to], x[from:to], optional[T](l.weight, from, to), optional[T](l.bias, from, to), mean, scale)
	})
}

func optional[T any](p unsafe.Pointer, from, to int) []T {
	if p == nil {
		return nil
	}
	return slice[T](p, to)[from:]
}
