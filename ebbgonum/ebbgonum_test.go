package ebbgonum_test

import (
	"fmt"
	"io/fs"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbgonum"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func Example() {
	s := ebb.NewScope()
	defer s.Close()

	m := mat.NewDense(2, 2, []float64{0, 1, -1, 0})
	doubled := s.Scale(ebbgonum.Borrow(s, m), 2)
	err := ebbgonum.With(doubled, func(m *mat.Dense) {
		var eigen mat.Eigen
		eigen.Factorize(m, mat.EigenNone)
		fmt.Printf("%.0f\n", eigen.Values(nil))
	})
	fmt.Println(err)
	// Output:
	// [(0+2i) (0-2i)]
	// <nil>
}

func TestBorrowSharesASlicedMatrix(t *testing.T) {
	s, whole := testkit.Scope(t), mat.NewDense(3, 3, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9})
	corner := ebbgonum.Borrow(s, whole.Slice(1, 3, 1, 3).(*mat.Dense))
	whole.Set(2, 2, 0)
	testkit.WantValues[float64](t, corner, 5, 6, 8, 0)
	if got := s.Stats().LiveBytes; got != 0 {
		t.Errorf("it allocated %d bytes", got)
	}
	s.Fill(corner, -1)
	if want := mat.NewDense(3, 3, []float64{1, 2, 3, 4, -1, -1, 7, -1, -1}); !mat.Equal(whole, want) {
		t.Errorf("got %v", mat.Formatted(whole))
	}
	testkit.WantValues[float64](t, ebbgonum.Borrow(s, new(mat.Dense)))
	testkit.WantError(t, ebbgonum.Borrow(s, nil).Err(), fs.ErrInvalid)
}

func TestBorrowedMatrixCanBeAParameter(t *testing.T) {
	s := testkit.Scope(t)
	w := ebbgonum.Borrow(s, mat.NewDense(1, 2, []float64{3, 4})).RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Square(w)) })
	testkit.WantValues[float64](t, w.Grad(), 6, 8)
}

func TestWithLendsOnlyForTheCall(t *testing.T) {
	s := testkit.Scope(t)
	x := s.Ones(ebb.Float64, 2, 3)
	var kept *mat.Dense
	testkit.Must(t, ebbgonum.With(x, func(m *mat.Dense) { m.Set(1, 0, 7); kept = m }))
	testkit.WantValues[float64](t, x, 1, 1, 1, 7, 1, 1)
	if !kept.IsEmpty() {
		t.Error("the matrix still points into the tensor")
	}
	testkit.Must(t, ebbgonum.With(s.Select(x, 0, 1), func(m *mat.Dense) { m.Set(2, 0, 8) }))
	testkit.WantValues[float64](t, x, 1, 1, 1, 7, 1, 8)

	unreached := func(*mat.Dense) { t.Error("it was called") }
	testkit.WantError(t, ebbgonum.With(s.Transpose(x), unreached), ebb.ErrShape, "Contiguous")
	testkit.WantError(t, ebbgonum.With(s.Ones(ebb.Float32, 2, 2), unreached), ebb.ErrDType)
	testkit.WantError(t, ebbgonum.With(s.Ones(ebb.Float64, 2, 2, 2), unreached), ebb.ErrShape)
	testkit.WantError(t, ebbgonum.With(ebb.Tensor{}, unreached), ebb.ErrReleased)
	testkit.WantError(t, ebbgonum.With(x, nil), fs.ErrInvalid)
}
