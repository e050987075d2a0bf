package factor

import (
	"math"
	"slices"

	"github.com/ebbml/ebb/internal/cpu/linalg"
	"github.com/ebbml/ebb/internal/cpu/work"
)

// reflectorPanel is how many reflections are applied in one product.
const reflectorPanel = 32

// reflectors are Householder reflections I - tau·vᵀ·v. Row j of v is 0 before its element j, which is 1.
type reflectors[T float] struct {
	v    matrix[T]
	tau  []T
	gram matrix[T] // work space
}

// takeReflectors takes what the reflectors in the rows of v need beside it.
func takeReflectors[T float](a *work.Arena, v matrix[T]) reflectors[T] {
	panel := min(v.Rows, reflectorPanel)
	return reflectors[T]{v, work.Take[T](a, v.Rows), takeMatrix[T](a, panel, panel)}
}

func norm[T float](x []T) float64 {
	sum := 0.0
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	if sum > tiny[float64]() {
		return math.Sqrt(sum)
	}
	sum = 0
	for _, v := range x {
		sum = math.Hypot(sum, float64(v))
	}
	return sum
}

// set makes reflection j, which maps row j from its element j on to a multiple of the first unit
// vector, and returns that multiple. It has LAPACK's sign. The matrix must have been normalized.
func (r *reflectors[T]) set(j int) (beta float64) {
	row := r.v.row(j)
	alpha, tail := float64(row[j]), row[j+1:]
	clear(row[:j])
	row[j] = 1
	length := norm(tail)
	if beta = -math.Copysign(math.Hypot(alpha, length), alpha); length == 0 || math.Abs(beta) < tiny[T]() {
		clear(tail)
		r.tau[j] = 0
		return alpha
	}
	divide(tail, T(alpha-beta))
	r.tau[j] = T((beta - alpha) / beta)
	return beta
}

// reflect applies reflection j to each row of c, whose columns are those of v from j on. Either the
// rows or the columns of c are contiguous.
func (t *team[T]) reflect(c matrix[T], r *reflectors[T], j int) {
	v, tau := r.v.part(j, j, 1, c.Cols), r.tau[j]
	if tau == 0 || c.isEmpty() {
		return
	}
	block := blockRows
	if c.Across != 1 {
		block = blockCols
	}
	// These products wait for memory, so they count as more work.
	t.each(ceilDiv(c.Rows, block), 16*min(c.Rows, block)*c.Cols, func(t *team[T], task int) {
		rows := c.part(task*block, 0, block, c.Cols)
		y := dense(t.products, 1, rows.Rows)
		setProduct(y, v, rows.transposed())
		scale(y.row(0), -tau)
		left, right := y.transposed(), v
		if rows.Across != 1 {
			rows, left, right = rows.transposed(), v.transposed(), y
		}
		linalg.AddProduct(rows.strided(), left.strided(), right.strided())
	})
}

// reflectPanel applies the panel of reflections that starts with j to each row of c, whose columns
// are those of v from j on. Their product is I - Vᵀ·G⁻¹·V, where G is a triangle of V·Vᵀ with the
// reciprocals of tau on its diagonal.
func (t *team[T]) reflectPanel(c matrix[T], r *reflectors[T], j int, reverse bool) {
	if c.isEmpty() {
		return
	}
	v := r.v.part(j, j, reflectorPanel, c.Cols)
	gram := r.gram.part(0, 0, v.Rows, v.Rows)
	setProduct(gram, v, v.transposed())
	for i := range v.Rows {
		gram.row(i)[i] = 1 / r.tau[j+i] // +Inf removes a reflection that does nothing
	}
	t.each(ceilDiv(c.Rows, blockRows), 2*min(c.Rows, blockRows)*v.Rows*v.Cols, func(t *team[T], task int) {
		rows := c.part(task*blockRows, 0, blockRows, c.Cols)
		y := dense(t.products, v.Rows, rows.Rows)
		setProduct(y, v, rows.transposed())
		t.solveTriangle(gram, y, reverse, false)
		t.subtract(rows, y.transposed(), v, false)
	})
}

// unreflect applies all the reflections, last first, to each row of c.
func (t *team[T]) unreflect(c matrix[T], r *reflectors[T]) {
	for j := range slices.Backward(r.tau) {
		if j%reflectorPanel == 0 && !t.stopped() {
			t.reflectPanel(c.from(0, j), r, j, true)
		}
	}
}
