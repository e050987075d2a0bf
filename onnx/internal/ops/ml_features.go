package ops

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These prepare features for a model, and present its results.
var featureOps = table{
	"ai.onnx.ml.Scaler":                buildScaler,
	"ai.onnx.ml.Normalizer":            buildNormalizer,
	"ai.onnx.ml.Imputer":               buildImputer,
	"ai.onnx.ml.Binarizer":             buildBinarizer,
	"ai.onnx.ml.OneHotEncoder":         buildOneHotEncoder,
	"ai.onnx.ml.LabelEncoder":          buildLabelEncoder,
	"ai.onnx.ml.CategoryMapper":        buildCategoryMapper,
	"ai.onnx.ml.ArrayFeatureExtractor": plain(extractFeatures),
	"ai.onnx.ml.FeatureVectorizer":     buildFeatureVectorizer,
	"ai.onnx.ml.DictVectorizer":        buildDictVectorizer,
	"ai.onnx.ml.CastMap":               buildCastMap,
	"ai.onnx.ml.ZipMap":                buildZipMap,
}

// perFeature checks that a table has one value, or one for each feature of x.
func perFeature(c *graph.Call, x, table ebb.Tensor) ebb.Tensor {
	if x.Rank() == 0 || table.Len() != 1 && table.Len() != x.Dim(-1) {
		c.Stop(ebb.ErrShape, "it has values for %d features, and its input is %v", table.Len(), c.In[0])
	}
	return inType(c, table, x.DType())
}

func buildScaler(n *graph.Node) graph.Kernel {
	read := func(name string, otherwise float32) ebb.Tensor {
		if list := n.Floats(name); len(list) > 0 {
			return graph.Table(n, list, len(list))
		}
		return graph.Table(n, []float32{otherwise}, 1)
	}
	offset, scale := read("offset", 0), read("scale", 1)
	return func(c *graph.Call) {
		x := numberInput(c, 0)
		if x.DType() != ebb.Float64 {
			x = inType(c, x, ebb.Float32)
		}
		c.Set(0, inType(c, c.Mul(c.Sub(x, perFeature(c, x, offset)), perFeature(c, x, scale)), ebb.Float32))
	}
}

func buildNormalizer(n *graph.Node) graph.Kernel {
	kind := n.Choice("norm", "MAX", "L1", "L2")
	norm := map[string]func(row []float32) float64{
		"MAX": func(row []float32) float64 { return float64(slices.Max(row)) },
		"L2":  func(row []float32) float64 { return math.Sqrt(vec.SumSquares(row, 0)) },
		"L1": func(row []float32) (sum float64) {
			for _, v := range row {
				sum += math.Abs(float64(v))
			}
			return sum
		},
	}[kind]
	// Classifiers end with one, and for a few scores a loop is several times as fast as eight operations.
	loop := func(k *op.Call) error {
		x, out, width := graph.Elements[float32](&k.In[0]), graph.Elements[float32](&k.Out[0]), k.In[0].Shape[1]
		return everyRow(k, k.In[0].Shape[0], width, func(i int) {
			row := x[i*width:][:width]
			by := cmp.Or(float32(norm(row)), 1)
			for j, v := range row {
				out[i*width+j] = v / by
			}
		})
	}
	return func(c *graph.Call) { c.Set(0, c.Loop(loop, ebb.Float32, c.Shape(0), featureRows(c, ebb.Float32))) }
}

func buildImputer(n *graph.Node) graph.Kernel {
	values := constantList(n, "", "imputed_value_int64s", "imputed_value_floats")
	n.Need(values.Len() > 0, "it has no values to impute")
	missingFloat, missingInt := n.Float("replaced_value_float", 0), graph.Table(n, []int64{int64Attribute(n, "replaced_value_int64", 0)})
	return func(c *graph.Call) {
		x, imputed := numberInput(c, 0), c.TensorOf(values)
		var isMissing ebb.Tensor
		switch {
		case x.DType().IsFloat() != imputed.DType().IsFloat():
			c.Stop(ebb.ErrDType, "it imputes %v, and its input is %v", values.Type, c.In[0])
		case !x.DType().IsFloat():
			isMissing = c.Equal(inType(c, x, ebb.Int64), missingInt)
		case math.IsNaN(missingFloat):
			isMissing = c.IsNaN(x)
		default:
			isMissing = c.Equal(x, c.Full(x.DType(), missingFloat))
		}
		c.Return(c.Where(isMissing, perFeature(c, x, imputed), x))
	}
}

// int64Attribute is Node.Int with no loss where an int has 32 bits.
func int64Attribute(n *graph.Node, name string, otherwise int64) int64 {
	if n.Int(name, 0); n.Has(name) {
		return n.Int64s(name)[0]
	}
	return otherwise
}

func buildBinarizer(n *graph.Node) graph.Kernel {
	threshold := n.Float("threshold", 0)
	return func(c *graph.Call) {
		x := numberInput(c, 0)
		wide := x
		if x.DType() != ebb.Float32 {
			wide = inType(c, x, ebb.Float64)
		}
		c.Return(c.Cast(c.Greater(wide, c.Full(wide.DType(), threshold)), x.DType()))
	}
}

// A dictionary finds the position of each element of a tensor among some keys.
type dictionary struct {
	keyType graph.Type
	size    int
	// positions has integers as they are, strings by their place in the model's table, and floats by floatKey.
	positions map[int64]int64
}

// floatKey makes the two zeros the same, and all NaNs.
func floatKey(v float64) int64 {
	if math.IsNaN(v) {
		return -1
	} else if v == 0 {
		return 0
	}
	return int64(math.Float64bits(v))
}

// newDictionary lets the last of equal keys win, as LabelEncoder specifies.
func newDictionary(n *graph.Node, keys *graph.Value) *dictionary {
	d := &dictionary{keyType: keys.Type, size: keys.Len(), positions: make(map[int64]int64, keys.Len())}
	n.Prepare(func(c *graph.Call) {
		if t := c.TensorOf(keys); t.DType().IsFloat() {
			for i, v := range graph.Read[float64](c, c.Cast(t, ebb.Float64)) {
				d.positions[floatKey(v)] = int64(i)
			}
			return
		}
		for i, v := range c.Int64sOf(keys) {
			d.positions[v] = int64(i)
		}
	})
	return d
}

// find gives the number of keys for an element that is not among them. Floats that are looked up
// among integers are truncated.
func (d *dictionary) find(c *graph.Call, v *graph.Value) ebb.Tensor {
	x, dt := c.TensorOf(v), ebb.Int64
	if (v.Type == onnxfile.String) != (d.keyType == onnxfile.String) {
		c.Stop(ebb.ErrDType, "its keys are %v, and it is given %v", d.keyType, v)
	} else if graph.Carrier(d.keyType).IsFloat() {
		dt = ebb.Float64
	}
	return c.Loop(func(k *op.Call) error {
		keys, out := graph.Elements[int64](&k.In[0]), graph.Elements[int64](&k.Out[0])
		return everyRow(k, len(keys), 1, func(i int) {
			key, known := keys[i], false
			if dt == ebb.Float64 {
				key = floatKey(math.Float64frombits(uint64(key)))
			}
			if out[i], known = d.positions[key]; !known {
				out[i] = int64(d.size)
			}
		})
	}, ebb.Int64, x.Shape(), inType(c, x, dt))
}

func buildOneHotEncoder(n *graph.Node) graph.Kernel {
	d, allowsUnknown := newDictionary(n, constantList(n, "cats_strings", "cats_int64s", "")), n.Flag("zeros", true)
	n.Need(d.size > 0, "it has no categories")
	return func(c *graph.Call) {
		found := d.find(c, c.Value(0, graph.Tensor))
		if !allowsUnknown {
			if at := slices.Index(graph.Read[int64](c, found), int64(d.size)); at >= 0 {
				c.Stop(ebb.ErrIndex, "%s is not one of its %d categories", describeElement(c, c.In[0], at), d.size)
			}
		}
		c.Set(0, c.Loop(func(k *op.Call) error {
			out := graph.Elements[float32](&k.Out[0])
			clear(out)
			for i, at := range graph.Elements[int64](&k.In[0]) {
				if int(at) < d.size {
					out[i*d.size+int(at)] = 1
				}
			}
			return nil
		}, ebb.Float32, append(c.Shape(0), d.size), found))
	}
}

func describeElement(c *graph.Call, v *graph.Value, at int) string {
	if v.Type == onnxfile.String {
		text := c.StringsOf(v)[at]
		return strconv.Quote(text[:min(len(text), 100)])
	}
	return strconv.FormatInt(c.Int64sOf(v)[at], 10)
}

// encoder returns the kernel that maps keys to values, and anything else to a default.
func encoder(n *graph.Node, keys, values, otherwise *graph.Value) graph.Kernel {
	n.Need(keys.Len() == values.Len(), "it has %d keys and %d values", keys.Len(), values.Len())
	n.Need(otherwise.Len() == 1 && otherwise.Type == values.Type, "its default is %v, and its values are %v", otherwise, values.Type)
	d := newDictionary(n, keys)
	results := n.Prepare(func(c *graph.Call) {
		c.SetAs(0, values.Type, c.Concat(0, c.Reshape(c.TensorOf(values), values.Len()), c.Reshape(c.TensorOf(otherwise), 1)))
	})
	return func(c *graph.Call) {
		c.SetAs(0, results.Type, c.Take(c.TensorOf(results), 0, d.find(c, c.Value(0, graph.Tensor))))
	}
}

// defaultLabel reads the attributes for what an unknown key maps to, and returns the one for a type.
func defaultLabel(n *graph.Node, t graph.Type) *graph.Value {
	text, integer, float := n.Text("default_string", "_Unused"), int64Attribute(n, "default_int64", -1), n.Float("default_float", float32(math.Copysign(0, -1)))
	if v := n.Tensor("default_tensor"); v != nil {
		return v
	}
	return n.Prepare(func(c *graph.Call) {
		switch dt := graph.Carrier(t); {
		case t == onnxfile.String:
			c.SetValue(0, c.NewStrings([]string{text}))
		case dt.IsFloat():
			c.SetAs(0, t, c.Full(dt, float))
		default:
			c.SetAs(0, t, c.Cast(ebb.FromSlice(c.Scope, []int64{integer}), dt))
		}
	})
}

// bothWays maps strings to integers or integers to strings, whichever it is given.
func bothWays(n *graph.Node, texts, integers *graph.Value) graph.Kernel {
	forward, backward := encoder(n, texts, integers, defaultLabel(n, onnxfile.Int64)), encoder(n, integers, texts, defaultLabel(n, onnxfile.String))
	return func(c *graph.Call) {
		if c.Type(0) == onnxfile.String {
			forward(c)
		} else {
			backward(c)
		}
	}
}

func buildCategoryMapper(n *graph.Node) graph.Kernel {
	n.Require("cats_strings", "cats_int64s")
	return bothWays(n, constantList(n, "cats_strings", "", ""), constantList(n, "", "cats_int64s", ""))
}

func buildLabelEncoder(n *graph.Node) graph.Kernel {
	if n.Has("classes_strings") {
		classes := constantList(n, "classes_strings", "", "")
		return bothWays(n, classes, n.Prepare(func(c *graph.Call) { c.Set(0, countTo(c, classes.Len())) }))
	}
	read := func(name string) *graph.Value {
		if v := n.Tensor(name + "_tensor"); v != nil {
			return v
		}
		return constantList(n, name+"_strings", name+"_int64s", name+"_floats")
	}
	keys, values := read("keys"), read("values")
	return encoder(n, keys, values, defaultLabel(n, values.Type))
}

func extractFeatures(c *graph.Call) {
	x, indices := c.Tensor(0), c.Tensor(1)
	c.Need(x.Rank() > 0 && c.Type(1) != onnxfile.String, "it cannot take %v from %v", c.In[1], c.In[0])
	if x.Rank() == 1 {
		x = c.Unsqueeze(x, 0)
	}
	c.Return(c.Take(x, -1, c.Reshape(indices, indices.Len())))
}

func buildFeatureVectorizer(n *graph.Node) graph.Kernel {
	widths := n.Ints("inputdimensions")
	n.Need(len(widths) == len(n.In) && len(widths) > 0 && slices.Min(widths) >= 0, "its inputdimensions are %v, and it has %d inputs", widths, len(n.In))
	return func(c *graph.Call) {
		parts := make([]ebb.Tensor, len(widths))
		for i, width := range widths {
			x, shape := c.Cast(numberInput(c, i), ebb.Float32), c.Shape(i)
			if len(shape) < 2 {
				shape = []int{1, x.Len()}
			}
			has := op.Count(shape[1:])
			parts[i] = c.Slice(c.Reshape(x, shape[0], has), 1, 0, min(has, width))
			if has < width {
				parts[i] = c.Pad(parts[i], 1, 0, width-has, 0)
			}
		}
		c.Set(0, c.Concat(1, parts...))
	}
}

func buildDictVectorizer(n *graph.Node) graph.Kernel {
	d := newDictionary(n, constantList(n, "string_vocabulary", "int64_vocabulary", ""))
	return func(c *graph.Call) {
		m := c.Value(0, graph.Map)
		values := c.TensorOf(m.Items[1])
		// Unknown keys land in a place after the others. A zero stands for the empty string too.
		row := c.Scatter(c.Zeros(values.DType(), d.size+1), 0, d.find(c, m.Items[0]), values)
		c.SetAs(0, m.Items[1].Type, c.Unsqueeze(c.Slice(row, 0, 0, d.size), 0))
	}
}

func buildCastMap(n *graph.Node) graph.Kernel {
	to, isSparse, size := n.Choice("cast_to", "TO_FLOAT", "TO_INT64", "TO_STRING"), n.Choice("map_form", "DENSE", "SPARSE") == "SPARSE", n.Int("max_map", 1)
	n.Need(!isSparse || size > 0 && size < math.MaxInt, "its max_map is %d", size)
	return func(c *graph.Call) {
		m := c.Value(0, graph.Map)
		if m.Items[0].Type != onnxfile.Int64 {
			c.Stop(ebb.ErrDType, "its keys are %v, not int64", m.Items[0].Type)
		}
		values, zero := castMapValues(c, m.Items[1], to)
		row := c.TensorOf(values)
		if isSparse { // keys past the end land in a place after it
			places := c.Minimum(c.TensorOf(m.Items[0]), ebb.FromSlice(c.Scope, []int64{int64(size)}))
			row = c.Slice(c.Scatter(c.BroadcastTo(c.TensorOf(zero), size+1), 0, places, row), 0, 0, size)
		}
		c.SetAs(0, values.Type, c.Unsqueeze(row, 0))
		c.Hold(values, zero)
		c.Drop(values, zero)
	}
}

// castMapValues also returns what stands for a key that is missing.
func castMapValues(c *graph.Call, v *graph.Value, to string) (values, zero *graph.Value) {
	t, as := c.TensorOf(v), map[string]graph.Type{"TO_FLOAT": onnxfile.Float32, "TO_INT64": onnxfile.Int64}[to]
	switch {
	case to == "TO_STRING" && v.Type == onnxfile.String:
		return c.NewValue(v.Type, t), c.NewStrings([]string{"0.f"})
	case to == "TO_STRING":
		var texts []string
		for _, x := range graph.Read[float64](c, c.Cast(t, ebb.Float64)) {
			texts = append(texts, strconv.FormatFloat(x, 'f', 6, 64))
		}
		return c.NewStrings(texts, len(texts)), c.NewStrings([]string{"0.f"})
	case v.Type == onnxfile.String:
		floats, integers := make([]float64, v.Len()), make([]int64, v.Len())
		for i, text := range c.StringsOf(v) {
			var err error
			if floats[i], err = strconv.ParseFloat(strings.TrimSpace(text), 64); err != nil {
				c.Stop(ebb.ErrDType, "%.100q is not a number", text)
			} else if integers[i], err = strconv.ParseInt(strings.TrimSpace(text), 10, 64); err != nil {
				integers[i] = int64(floats[i])
			}
		}
		if t = ebb.FromSlice(c.Scope, floats, len(floats)); as == onnxfile.Int64 {
			t = ebb.FromSlice(c.Scope, integers, len(integers))
		}
	}
	return c.NewValue(as, c.Cast(t, graph.Carrier(as))), c.NewValue(as, c.Zeros(graph.Carrier(as)))
}

func buildZipMap(n *graph.Node) graph.Kernel {
	labels := classLabels(n, "classlabels_int64s")
	return func(c *graph.Call) {
		scores := featureRows(c, ebb.Float32)
		if scores.Dim(1) != labels.Len() {
			c.Stop(ebb.ErrShape, "it has %d labels for rows of %d scores", labels.Len(), scores.Dim(1))
		}
		c.SetValue(0, graph.Container(graph.Maps, labels.Type, labels, c.NewValue(onnxfile.Float32, scores)))
	}
}
