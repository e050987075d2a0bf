package linalg_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/torchcase"
	"github.com/ebbml/ebb/linalg"
)

func list(ts ...ebb.Tensor) []ebb.Tensor { return ts }

func triangular(triangle linalg.Triangle) torchcase.Function {
	return torchcase.Binary(func(s ebb.Scope, a, b ebb.Tensor) ebb.Tensor { return linalg.SolveTriangular(s, a, b, triangle) })
}

var functions = map[string]torchcase.Function{
	"Solve": torchcase.Binary(linalg.Solve), "CholeskySolve": torchcase.Binary(linalg.CholeskySolve), "LstSq": torchcase.Binary(linalg.LstSq),
	"Lower": triangular(linalg.Lower), "Upper": triangular(linalg.Upper),
	"UnitLower": triangular(linalg.UnitLower), "UnitUpper": triangular(linalg.UnitUpper),
	"Inv": torchcase.Unary(linalg.Inv), "Pinv": torchcase.Unary(linalg.Pinv), "Det": torchcase.Unary(linalg.Det),
	"Cholesky": torchcase.Unary(linalg.Cholesky), "Eigvalsh": torchcase.Unary(linalg.Eigvalsh), "SVDVals": torchcase.Unary(linalg.SVDVals),

	"SlogDet": func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return list(linalg.SlogDet(s, in[0])) },
	"LU":      func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return list(linalg.LU(s, in[0])) },
	"QR":      func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return list(linalg.QR(s, in[0])) },
	"Eigh":    func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return list(linalg.Eigh(s, in[0])) },
	"SVD":     func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor { return list(linalg.SVD(s, in[0])) },
	"MatrixRank": func(s ebb.Scope, in []ebb.Tensor) []ebb.Tensor {
		return list(s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Cast(linalg.MatrixRank(s, in[0]), in[0].DType()) }))
	},
}

func TestAgainstPyTorch(t *testing.T) { torchcase.Run(t, "testdata/torch.npz", functions) }
