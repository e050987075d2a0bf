package ops

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// This file holds what the classifiers and regressors of ai.onnx.ml share.

// numberInput returns an input that must not hold strings.
func numberInput(c *graph.Call, i int) ebb.Tensor {
	if c.Type(i) == onnxfile.String {
		c.Stop(ebb.ErrDType, "its input %d holds strings, not numbers", i)
	}
	return c.Tensor(i)
}

// featureRows returns the first input as [rows, features]. A vector is one row.
func featureRows(c *graph.Call, dt ebb.DType) ebb.Tensor {
	x := inType(c, numberInput(c, 0), dt)
	if x.Rank() == 1 {
		return c.Unsqueeze(x, 0)
	} else if x.Rank() != 2 {
		c.Stop(ebb.ErrShape, "its input is %v, and must be a row of features or a matrix of rows", c.In[0])
	}
	return x
}

// constantList makes a constant of whichever of the attributes is given: strings, integers or floats.
// A name may be empty.
func constantList(n *graph.Node, stringsName, intsName, floatsName string) *graph.Value {
	texts, ints, floats := n.Strings(stringsName), n.Int64s(intsName), n.Floats(floatsName)
	n.Need(max(len(texts), len(ints), len(floats)) == len(texts)+len(ints)+len(floats), "it has both %s and numbers in their place", stringsName)
	return n.Prepare(func(c *graph.Call) {
		switch {
		case len(ints) > 0 || len(texts)+len(floats) == 0 && n.Has(intsName):
			c.Set(0, ebb.FromSlice(c.Scope, ints, len(ints)))
		case len(floats) > 0 || len(texts) == 0 && n.Has(floatsName):
			c.Set(0, ebb.FromSlice(c.Scope, floats, len(floats)))
		default:
			c.SetValue(0, c.NewStrings(texts, len(texts)))
		}
	})
}

func classLabels(n *graph.Node, intsName string) *graph.Value {
	labels := constantList(n, "classlabels_strings", intsName, "")
	n.Need(labels.Len() > 0, "it has no class labels")
	return labels
}

// scoreTransforms are in the order of TreeEnsemble's numbers for them.
var scoreTransforms = []string{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}

func transformScores(c *graph.Call, scores ebb.Tensor, transform string) ebb.Tensor {
	switch transform {
	case "SOFTMAX":
		return c.Softmax(scores, 1)
	case "LOGISTIC":
		return c.Sigmoid(scores)
	case "SOFTMAX_ZERO": // in which a score of 0 stays 0
		isZero := c.LessEqual(c.Abs(scores), c.Full(scores.DType(), 1e-7))
		return c.MaskedFill(c.Softmax(c.MaskedFill(scores, isZero, math.Inf(-1)), 1), isZero, 0)
	case "PROBIT":
		return c.Cast(c.Loop(probit, ebb.Float64, scores.Shape(), c.Cast(scores, ebb.Float64)), scores.DType())
	}
	return scores
}

// probit uses Winitzki's approximation of the inverse of erf, by which ONNX's reference defines it.
func probit(k *op.Call) error {
	const a = 0.147
	out := graph.Elements[float64](&k.Out[0])
	for i, p := range graph.Elements[float64](&k.In[0]) {
		x := 2*p - 1
		log := math.Log((1 - x) * (1 + x))
		middle := 2/(math.Pi*a) + log/2
		out[i] = math.Copysign(math.Sqrt(2*(math.Sqrt(middle*middle-log/a)-middle)), x)
	}
	return nil
}

// bothClasses turns the score [rows, 1] of the second of two classes into the scores of both.
func bothClasses(c *graph.Call, second ebb.Tensor, isProbability bool) ebb.Tensor {
	first := c.Neg(second)
	if isProbability {
		first = c.AddScalar(first, 1)
	}
	return c.Concat(1, first, second)
}

// classify sets the outputs of a classifier. Each row gets the first label with its highest merit.
func classify(c *graph.Call, labels *graph.Value, merits, scores ebb.Tensor, transform string) {
	if c.Wants(0) {
		loop := chooseLabels[float32]
		if merits.DType() == ebb.Float64 {
			loop = chooseLabels[float64]
		}
		c.SetAs(0, labels.Type, c.Loop(loop, ebb.Int64, []int{merits.Dim(0)}, merits, c.TensorOf(labels)))
	}
	if c.Wants(1) {
		c.Set(1, inType(c, transformScores(c, scores, transform), ebb.Float32))
	}
}

func chooseLabels[T float32 | float64](k *op.Call) error {
	merits, labels, out := graph.Elements[T](&k.In[0]), graph.Elements[int64](&k.In[1]), graph.Elements[int64](&k.Out[0])
	for i := range out {
		row, best := merits[i*len(labels):][:len(labels)], 0
		for class, merit := range row {
			if merit > row[best] {
				best = class
			}
		}
		out[i] = labels[best]
	}
	return nil
}

// everyRow calls f for each of some rows, until the loop is cancelled. A row takes about cost steps.
func everyRow(k *op.Call, rows, cost int, f func(row int)) error {
	period := max(1, 1<<16/max(cost, 1))
	for start := 0; start < rows; start += period {
		if err := k.Host.Err(); err != nil {
			return err
		}
		for row := start; row < min(start+period, rows); row++ {
			f(row)
		}
	}
	return nil
}
