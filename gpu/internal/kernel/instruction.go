package kernel

import (
	"math"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// Where a link of chain.comp finds an input, if not in a slot.
const (
	fromMemory = op.MaxChain + iota
	fromPrevious
	fromScalar
)

// The instructions of chain.comp. Those of the first family are short, and in every variant.
const (
	doAdd = iota
	doSub
	doMul
	doDiv
	doMaximum
	doMinimum
	doClamp
	doNeg
	doAbs
	doSign
	doFloor
	doCeil
	doRound
	doTrunc
	doSqrt
	doRsqrt
	doReciprocal
	doSquare
	doCube
	doInverseSquare
	doLeakyRelu
	doHardSwish
	doAnd
	doOr
	doXor
)

// A variant has only those of the other families that its chain uses, since their code is long and takes registers.
const (
	familySize = 32

	doExp, doExpm1, doElu, doTanh = 32, 33, 34, 35
	doSigmoid, doSilu, doGeluTanh = 36, 37, 38
	doErf, doGelu                 = 64, 65
	doLog, doLog1p, doSoftplus    = 96, 97, 98
	doSin, doCos, doTan           = 128, 129, 130
	doFloorDiv, doMod             = 160, 161
	doPow                         = 192
	doAtan2                       = 224
)

// instructions has the operations that chain.comp runs.
var instructions = map[op.Code]int{
	op.Neg: doNeg, op.Abs: doAbs, op.Sign: doSign, op.Relu: doClamp, op.Clamp: doClamp,
	op.Floor: doFloor, op.Ceil: doCeil, op.Round: doRound, op.Trunc: doTrunc,
	op.Scale: doMul, op.AddScalar: doAdd, op.PowScalar: doPow,
	op.Exp: doExp, op.Expm1: doExpm1, op.Log: doLog, op.Log1p: doLog1p,
	op.Sqrt: doSqrt, op.Rsqrt: doRsqrt, op.Reciprocal: doReciprocal,
	op.Sin: doSin, op.Cos: doCos, op.Tan: doTan, op.Tanh: doTanh, op.Erf: doErf,
	op.Sigmoid: doSigmoid, op.Gelu: doGelu, op.GeluTanh: doGeluTanh, op.Silu: doSilu, op.HardSwish: doHardSwish,
	op.Softplus: doSoftplus, op.LeakyRelu: doLeakyRelu, op.Elu: doElu,
	op.Add: doAdd, op.Sub: doSub, op.Mul: doMul, op.Div: doDiv, op.FloorDiv: doFloorDiv, op.Mod: doMod, op.Pow: doPow,
	op.Maximum: doMaximum, op.Minimum: doMinimum, op.Atan2: doAtan2,
	op.Not: doXor, op.And: doAnd, op.Or: doOr, op.Xor: doXor,
}

// simplePowers are the exponents that PyTorch and the CPU treat apart, which decides the results for -0 and -Inf.
var simplePowers = map[float64]int{2: doSquare, 3: doCube, 0.5: doSqrt, -0.5: doRsqrt, -1: doReciprocal, -2: doInverseSquare}

// setInstruction gives a link the instruction and the scalars of a call. On integers, the shader leaves
// its input as it is for the instructions that round.
func setInstruction(l *shader.ChainLink, c *op.Call) {
	dt, scalarType := c.Out[0].DType, op.Int64
	isFloat := op.Floats.Has(dt)
	if isFloat {
		scalarType = op.Float32
	}
	var scalar, high float64
	l.Instruction = instructions[c.Op]
	switch c.Op {
	case op.Scale, op.AddScalar, op.LeakyRelu, op.Elu:
		scalar = c.Args.Scalar()
	case op.PowScalar:
		scalar = c.Args.Scalar()
		if simple, ok := simplePowers[scalar]; ok {
			l.Instruction = simple
		}
	case op.Clamp:
		scalar, high = c.Args.Clamp().Low, c.Args.Clamp().High
	case op.Relu:
		high = math.Inf(1)
	case op.Not:
		if scalar = -1; dt == op.Bool {
			scalar = 1
		}
	case op.Neg:
		if !isFloat {
			l.Instruction, scalar = doMul, -1
		}
	case op.Sign:
		if !isFloat {
			l.Instruction, scalar, high = doClamp, -1, 1
		}
	}
	l.Scalar, l.High = bitsOf(scalarType, scalar), bitsOf(scalarType, high)
}
