package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These are the linear models and the support vector machines. All compute in Float32.
var linearModelOps = table{
	"ai.onnx.ml.LinearRegressor":  buildLinearRegressor,
	"ai.onnx.ml.LinearClassifier": buildLinearClassifier,
	"ai.onnx.ml.SVMRegressor":     buildSVMRegressor,
	"ai.onnx.ml.SVMClassifier":    buildSVMClassifier,
	"com.microsoft.CDist":         buildCDist,
}

// A rowMap turns rows of features into rows of scores.
type rowMap func(c *graph.Call, x ebb.Tensor) ebb.Tensor

// rowTable makes a matrix of an attribute that has a row for each of count things.
func rowTable[T float32 | float64](n *graph.Node, name string, count int) ebb.Tensor {
	list := n.Floats(name)
	n.Need(count > 0 && len(list) > 0 && len(list)%count == 0, "its %d %s do not make %d rows", len(list), name, count)
	values := make([]T, len(list))
	for i, v := range list {
		values[i] = T(v)
	}
	return graph.Table(n, values, count, len(list)/count)
}

func needFeatures(c *graph.Call, x, table ebb.Tensor) {
	if x.Dim(1) != table.Dim(1) {
		c.Stop(ebb.ErrShape, "a row has %d features, and it takes %d", x.Dim(1), table.Dim(1))
	}
}

func linearMap(n *graph.Node, targets int, intercepts []float32) rowMap {
	weights := rowTable[float32](n, "coefficients", targets)
	n.Need(len(intercepts) <= 1 || len(intercepts) == targets, "it has %d intercepts for %d targets", len(intercepts), targets)
	if len(intercepts) == 0 {
		intercepts = []float32{0}
	}
	bias := graph.Table(n, intercepts, len(intercepts))
	return func(c *graph.Call, x ebb.Tensor) ebb.Tensor {
		needFeatures(c, x, weights)
		return c.Add(c.MatMul(x, c.Transpose(weights)), bias)
	}
}

func buildLinearRegressor(n *graph.Node) graph.Kernel {
	score, transform := linearMap(n, n.Int("targets", 1), n.Floats("intercepts")), n.Choice("post_transform", scoreTransforms...)
	return func(c *graph.Call) { c.Set(0, transformScores(c, score(c, featureRows(c, ebb.Float32)), transform)) }
}

func buildLinearClassifier(n *graph.Node) graph.Kernel {
	n.Ignore("multi_class") // which says only how it was trained
	labels, intercepts, transform := classLabels(n, "classlabels_ints"), n.Floats("intercepts"), n.Choice("post_transform", scoreTransforms...)
	targets := labels.Len()
	isSingle := targets == 2 && len(intercepts) == 1
	if isSingle {
		targets = 1
	}
	score := linearMap(n, targets, intercepts)
	return func(c *graph.Call) {
		scores := score(c, featureRows(c, ebb.Float32))
		if !isSingle {
			classify(c, labels, scores, scores, transform)
			return
		}
		classify(c, labels, bothClasses(c, scores, false), bothClasses(c, scores, transform == "NONE" || transform == "PROBIT"), transform)
	}
}

// inBlocks applies f to a few rows at a time, so that its temporaries, which have width elements for
// each row, stay small.
func inBlocks(c *graph.Call, x ebb.Tensor, width int, f rowMap) (all ebb.Tensor) {
	rows := max(16, 1<<18/max(width, 1))
	if x.Dim(0) <= rows {
		return f(c, x)
	}
	outer := c.Scope
	defer func() { c.Scope = outer }()
	for start := 0; start < x.Dim(0); start += rows {
		before := all
		all = outer.Tidy(func(s ebb.Scope) ebb.Tensor {
			c.Scope = s
			part := f(c, c.Slice(x, 0, start, min(start+rows, x.Dim(0))))
			if start == 0 {
				return part
			}
			return c.Concat(0, before, part)
		})
		before.Release()
	}
	return all
}

// widePoints returns points as Float64, and the square of the length of each.
func widePoints(c *graph.Call, points ebb.Tensor) (wide, squares ebb.Tensor) {
	wide = c.Cast(points, ebb.Float64)
	return wide, c.Sum(c.Square(wide), 1)
}

// squaredDistances gives those from each row to each of some [widePoints]. It works in Float64, since it
// subtracts numbers that are far larger than the distance of near points.
func squaredDistances(c *graph.Call, x, points, squares ebb.Tensor) ebb.Tensor {
	wide, own := widePoints(c, x)
	return c.Cast(c.Relu(c.Add(c.Add(c.MatMul(c.Scale(wide, -2), c.Transpose(points)), squares), c.Unsqueeze(own, 1))), x.DType())
}

func buildCDist(n *graph.Node) graph.Kernel {
	isSquared := n.Choice("metric", "sqeuclidean", "euclidean") == "sqeuclidean"
	return func(c *graph.Call) {
		x, points := floatInput(c, 0), floatInput(c, 1)
		c.Need(x.Rank() == 2 && points.Rank() == 2, "its inputs must be matrices")
		needFeatures(c, x, points)
		points, squares := widePoints(c, points)
		distances := inBlocks(c, x, points.Dim(0), func(c *graph.Call, x ebb.Tensor) ebb.Tensor { return squaredDistances(c, x, points, squares) })
		if !isSquared {
			distances = c.Sqrt(distances)
		}
		returnAs(c, distances)
	}
}

// supportMap returns the map that takes the kernel of each row with each of count support vectors,
// and then applies decide. With no support vectors, it only reads the attributes and returns nil.
func supportMap(n *graph.Node, count int, decide rowMap) rowMap {
	kind, parameters := n.Choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID"), n.Floats("kernel_params")
	if n.Ignore("support_vectors"); count == 0 {
		return nil
	}
	n.Need(len(parameters) == 0 || len(parameters) == 3, "it has %d kernel_params, not 3", len(parameters))
	parameters = append(slices.Clone(parameters), 0, 0, 0)
	gamma, offset, degree := float64(parameters[0]), float64(parameters[1]), float64(parameters[2])
	var vectors ebb.Tensor
	var compare rowMap
	if kind == "RBF" {
		vectors = rowTable[float64](n, "support_vectors", count)
		squares := n.Prepare(func(c *graph.Call) { c.Set(0, c.Sum(c.Square(vectors), 1)) })
		compare = func(c *graph.Call, x ebb.Tensor) ebb.Tensor {
			return squaredDistances(c, x, vectors, c.TensorOf(squares))
		}
	} else {
		vectors = rowTable[float32](n, "support_vectors", count)
		compare = func(c *graph.Call, x ebb.Tensor) ebb.Tensor { return c.MatMul(x, c.Transpose(vectors)) }
	}
	return func(c *graph.Call, x ebb.Tensor) ebb.Tensor {
		needFeatures(c, x, vectors)
		return inBlocks(c, x, count, func(c *graph.Call, x ebb.Tensor) ebb.Tensor {
			k := compare(c, x)
			switch kind {
			case "POLY":
				k = c.PowScalar(c.AddScalar(c.Scale(k, gamma), offset), degree)
			case "SIGMOID":
				k = c.Tanh(c.AddScalar(c.Scale(k, gamma), offset))
			case "RBF":
				k = c.Exp(c.Scale(k, -gamma))
			}
			return decide(c, k)
		})
	}
}

func buildSVMRegressor(n *graph.Node) graph.Kernel {
	isOneClass, transform := n.Flag("one_class", false), n.Choice("post_transform", scoreTransforms...)
	score := linearMap(n, 1, n.Floats("rho"))
	if withKernel := supportMap(n, n.Int("n_supports", 0), score); withKernel != nil {
		score = withKernel
	}
	return func(c *graph.Call) {
		y := score(c, featureRows(c, ebb.Float32))
		if isOneClass {
			y = c.Where(c.Greater(y, c.Zeros(ebb.Float32)), c.Ones(ebb.Float32), c.Full(ebb.Float32, -1))
		}
		c.Set(0, transformScores(c, y, transform))
	}
}

// maxSVMClasses bounds the work space for a row, which grows with its square.
const maxSVMClasses = 4096

// A pairwise classifier has a decision for each pair of classes, in the order (0, 1), (0, 2) and so on.
type pairwise struct {
	classes          int
	starts           []int // of each class's support vectors, and their end
	coefficients     []float32
	rho, slope, bias []float32 // of each pair; the last two turn its decision into a probability
}

func buildSVMClassifier(n *graph.Node) graph.Kernel {
	labels, transform := classLabels(n, "classlabels_ints"), n.Choice("post_transform", scoreTransforms...)
	p := &pairwise{classes: labels.Len(), starts: []int{0}, coefficients: n.Floats("coefficients"), rho: n.Floats("rho"), slope: n.Floats("prob_a"), bias: n.Floats("prob_b")}
	vectors, pairs := 0, len(p.rho)
	for _, count := range n.Ints("vectors_per_class") {
		n.Need(count >= 0 && count <= len(p.coefficients)-vectors, "it has more support vectors than coefficients")
		vectors += count
		p.starts = append(p.starts, vectors)
	}
	decide := supportMap(n, vectors, func(c *graph.Call, k ebb.Tensor) ebb.Tensor {
		return c.Loop(p.decide, ebb.Float32, []int{k.Dim(0), pairs}, k)
	})
	if decide == nil {
		score := linearMap(n, p.classes, p.rho[:min(pairs, 1)])
		return func(c *graph.Call) {
			scores := score(c, featureRows(c, ebb.Float32))
			classify(c, labels, scores, scores, transform)
		}
	}
	n.Need(p.classes >= 2 && p.classes <= maxSVMClasses, "it has %d classes, and must have from 2 to %d", p.classes, maxSVMClasses)
	n.Need(len(p.starts) == p.classes+1 && pairs == p.classes*(p.classes-1)/2 && len(p.coefficients)/vectors == p.classes-1 &&
		len(p.slope) == len(p.bias) && (len(p.slope) == 0 || len(p.slope) == pairs), "the lengths of its attributes do not suit %d classes", p.classes)
	return func(c *graph.Call) {
		decisions := decide(c, featureRows(c, ebb.Float32))
		scores, rows := decisions, decisions.Dim(0)
		if len(p.slope) > 0 {
			scores = c.Loop(p.couple, ebb.Float32, []int{rows, p.classes}, decisions)
		} else if p.classes == 2 {
			scores = bothClasses(c, decisions, false)
		}
		classify(c, labels, c.Loop(p.vote, ebb.Float32, []int{rows, p.classes}, decisions), scores, transform)
	}
}

func (p *pairwise) eachPair(f func(pair, i, j int)) {
	pair := 0
	for i := range p.classes {
		for j := i + 1; j < p.classes; j++ {
			f(pair, i, j)
			pair++
		}
	}
}

// decide turns kernel values into decisions. As in LIBSVM, a support vector has a coefficient for each
// class but its own.
func (p *pairwise) decide(k *op.Call) error {
	kernels, decisions, vectors := graph.Elements[float32](&k.In[0]), graph.Elements[float32](&k.Out[0]), p.starts[p.classes]
	return everyRow(k, k.Out[0].Shape[0], len(p.coefficients)+len(p.rho), func(row int) {
		dot := func(class, other int) (sum float64) {
			coefficients := p.coefficients[other*vectors+p.starts[class]:]
			for i, v := range kernels[row*vectors:][p.starts[class]:p.starts[class+1]] {
				sum += float64(v * coefficients[i])
			}
			return sum
		}
		p.eachPair(func(pair, i, j int) {
			decisions[row*len(p.rho)+pair] = float32(dot(i, j-1) + dot(j, i) + float64(p.rho[pair]))
		})
	})
}

// vote counts the pairs that each class wins.
func (p *pairwise) vote(k *op.Call) error {
	decisions, wins := graph.Elements[float32](&k.In[0]), graph.Elements[float32](&k.Out[0])
	clear(wins)
	return everyRow(k, k.Out[0].Shape[0], len(p.rho), func(row int) {
		p.eachPair(func(pair, i, j int) {
			if decisions[row*len(p.rho)+pair] > 0 {
				j = i
			}
			wins[row*p.classes+j]++
		})
	})
}

// couple turns decisions into the probabilities of the classes, by the second method of Wu, Lin and
// Weng (2004). It stops where LIBSVM does, since that is early enough to show in the result.
func (p *pairwise) couple(k *op.Call) error {
	const iterations, least = 100, 1e-7
	decisions, out, n := graph.Elements[float32](&k.In[0]), graph.Elements[float32](&k.Out[0]), p.classes
	q, estimate, product := make([]float64, n*n), make([]float64, n), make([]float64, n)
	return everyRow(k, k.Out[0].Shape[0], 16*n*n, func(row int) {
		clear(q)
		p.eachPair(func(pair, i, j int) {
			first := min(max(1/(1+math.Exp(float64(decisions[row*len(p.rho)+pair]*p.slope[pair]+p.bias[pair]))), least), 1-least)
			q[i*n+i] += (1 - first) * (1 - first)
			q[j*n+j] += first * first
			q[i*n+j], q[j*n+i] = first*(first-1), first*(first-1)
		})
		for i := range estimate {
			estimate[i] = 1 / float64(n)
		}
		for range iterations {
			quadratic := 0.0
			for i := range product {
				product[i] = 0
				for j, v := range estimate {
					product[i] += q[i*n+j] * v
				}
				quadratic += estimate[i] * product[i]
			}
			if !(max(slices.Max(product)-quadratic, quadratic-slices.Min(product)) >= 0.005/float64(n)) {
				break
			}
			for i := range estimate {
				change := (quadratic - product[i]) / q[i*n+i]
				estimate[i] += change
				quadratic = (quadratic + change*(change*q[i*n+i]+2*product[i])) / ((1 + change) * (1 + change))
				for j := range estimate {
					product[j], estimate[j] = (product[j]+change*q[i*n+j])/(1+change), estimate[j]/(1+change)
				}
			}
		}
		for i, v := range estimate {
			out[row*n+i] = float32(v + 0*product[i]) // so that a NaN among the features shows
		}
	})
}
