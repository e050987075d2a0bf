package ops

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/forest"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var treeOps = table{
	"ai.onnx.ml.TreeEnsemble":           buildTreeEnsemble,
	"ai.onnx.ml.TreeEnsembleRegressor":  buildTreeRegressor,
	"ai.onnx.ml.TreeEnsembleClassifier": buildTreeClassifier,
}

// A treeModel scores rows with a forest.
type treeModel struct {
	*forest.Forest
	nodes, leaves ebb.Tensor
	// complement, unless it is nil, gives a first class its score from the forest's only one.
	complement func(second float64) float64
}

// compileForest takes a function that describes a split as the file knows it.
func compileForest(n *graph.Node, spec *forest.Spec, name func(split int32) string) *treeModel {
	f, tables, err := forest.Compile(spec)
	if split, is := errors.AsType[forest.CycleError](err); is {
		n.Need(false, "its trees have a cycle through %s", name(int32(split)))
	}
	n.Need(err == nil, "%w", err)
	return &treeModel{Forest: f, nodes: graph.Table(n, tables.Nodes, len(tables.Nodes)), leaves: graph.Table(n, tables.Leaves, len(tables.Leaves))}
}

// score takes the rows of the first input, and gives Float64 if they or the trees need that.
func (m *treeModel) score(c *graph.Call) ebb.Tensor {
	dt, loop, width := ebb.Float32, func(k *op.Call) error { return scoreRows[float32](m, k) }, m.Targets
	if m.IsWide || c.Tensor(0).DType() == ebb.Float64 {
		dt, loop = ebb.Float64, func(k *op.Call) error { return scoreRows[float64](m, k) }
	}
	x := featureRows(c, dt)
	if x.Dim(1) < m.Features {
		c.Stop(ebb.ErrIndex, "a tree tests feature %d, and a row has %d features", m.Features-1, x.Dim(1))
	} else if m.complement != nil {
		width = 2
	}
	return c.Loop(loop, dt, []int{x.Dim(0), width}, x, m.nodes, m.leaves)
}

func scoreRows[X float32 | float64](m *treeModel, k *op.Call) error {
	x, out := &k.In[0], graph.Elements[X](&k.Out[0])
	tables := forest.Tables{Nodes: graph.Elements[byte](&k.In[1]), Leaves: graph.Elements[byte](&k.In[2])}
	scores := out[len(out)-x.Shape[0]*m.Targets:]
	err := forest.Run(m.Forest, tables, graph.Elements[X](x), scores, x.Shape[1], k.Host)
	if m.complement != nil {
		for row, second := range scores {
			out[2*row], out[2*row+1] = X(m.complement(float64(second))), second
		}
	}
	return err
}

// sameLengths stops the load unless lists that describe the same things all have want elements.
func sameLengths(n *graph.Node, what string, want int, lengths ...int) {
	n.Need(want <= forest.MaxItems, "it has %d %s, and the limit is %d", want, what, forest.MaxItems)
	n.Need(!slices.ContainsFunc(lengths, func(got int) bool { return got != want }), "the lists that describe its %s differ in length", what)
}

func checkTargets(n *graph.Node, targets int) int {
	n.Need(targets > 0 && targets <= forest.MaxTargets, "it has %d targets, and must have from 1 to %d", targets, forest.MaxTargets)
	return targets
}

// nanRule returns whether each of count splits sends NaN to its true child. The list may be left out.
func nanRule(n *graph.Node, count int) func(i int) bool {
	list := n.Int64s("nodes_missing_value_tracks_true")
	if len(list) > 0 {
		sameLengths(n, "nodes", count, len(list))
	}
	return func(i int) bool { return len(list) > 0 && list[i] != 0 }
}

func buildTreeEnsemble(n *graph.Node) graph.Kernel {
	n.Require("tree_roots", "nodes_modes", "nodes_splits", "leaf_weights")
	n.Ignore("nodes_hitrates")
	aggregate, transform := n.Int("aggregate_function", 1), n.Int("post_transform", 0)
	if aggregate < 0 || aggregate > int(forest.Max) || transform < 0 || transform >= len(scoreTransforms) {
		n.Refuse("with aggregate_function %d and post_transform %d", aggregate, transform)
	}
	modes, thresholds, features := tensorFloats(n, "nodes_modes"), tensorFloats(n, "nodes_splits"), n.Int64s("nodes_featureids")
	trues, trueLeaves, falses, falseLeaves := n.Int64s("nodes_truenodeids"), n.Int64s("nodes_trueleafs"), n.Int64s("nodes_falsenodeids"), n.Int64s("nodes_falseleafs")
	weights, targets, members := tensorFloats(n, "leaf_weights"), n.Int64s("leaf_targetids"), tensorFloats(n, "membership_values")
	sameLengths(n, "nodes", len(modes), len(thresholds), len(features), len(trues), len(trueLeaves), len(falses), len(falseLeaves))
	sameLengths(n, "leaves", len(weights), len(targets))
	spec := &forest.Spec{
		Splits: make([]forest.Split, len(modes)), Members: map[int32][]float64{}, Leaves: len(weights), Votes: make([]forest.Vote, len(weights)),
		Targets: checkTargets(n, n.Int("n_targets", 1)), Aggregate: forest.Aggregate(aggregate),
	}
	child := func(at, isLeaf int64) int32 {
		if isLeaf != 0 && at >= 0 && at < int64(len(weights)) {
			return ^int32(at)
		} else if isLeaf != 0 || at < 0 || at >= int64(len(modes)) {
			n.Need(false, "a tree leads to %s %d, which does not exist", [2]string{"node", "leaf"}[min(isLeaf&^math.MinInt64, 1)], at)
		}
		return int32(at)
	}
	nanIsTrue := nanRule(n, len(modes))
	for i, mode := range modes {
		if !(mode >= 0 && mode <= float64(forest.Member)) || features[i] < 0 || features[i] >= math.MaxInt32 {
			n.Need(false, "its node %d has mode %v and tests feature %d, which is out of range", i, mode, features[i])
		}
		spec.Splits[i] = forest.Split{
			Threshold: thresholds[i], Feature: int32(features[i]), Mode: forest.Mode(mode), NaNIsTrue: nanIsTrue(i),
			True: child(trues[i], trueLeaves[i]), False: child(falses[i], falseLeaves[i]),
		}
		if forest.Mode(mode) == forest.Member {
			n.Need(len(members) > 0, "its node %d has no membership values", i)
			end := slices.IndexFunc(members, math.IsNaN)
			if end < 0 {
				end = len(members)
			}
			spec.Members[int32(i)], members = members[:end:end], members[min(end+1, len(members)):]
		}
	}
	for i, target := range targets {
		if target < 0 || target >= int64(spec.Targets) {
			n.Need(false, "its leaf %d is for target %d, and it has %d targets", i, target, spec.Targets)
		}
		spec.Votes[i] = forest.Vote{Leaf: int32(i), Target: int32(target), Weight: weights[i]}
	}
	for _, root := range n.Int64s("tree_roots") {
		spec.Roots = append(spec.Roots, child(root, 0))
	}
	trees := compileForest(n, spec, func(split int32) string { return fmt.Sprint("node ", split) })
	return func(c *graph.Call) {
		returnAs(c, transformScores(c, trees.score(c), scoreTransforms[transform]))
	}
}

func buildTreeRegressor(n *graph.Node) graph.Kernel {
	spec, name := readTrees(n, "target", checkTargets(n, n.Int("n_targets", 1)))
	spec.Aggregate = map[string]forest.Aggregate{"SUM": forest.Sum, "AVERAGE": forest.Average, "MIN": forest.Min, "MAX": forest.Max}[n.Choice("aggregate_function", "SUM", "AVERAGE", "MIN", "MAX")]
	n.Need(len(spec.Base) == 0 || len(spec.Base) == spec.Targets, "it has %d base values for %d targets", len(spec.Base), spec.Targets)
	trees, transform := compileForest(n, spec, name), n.Choice("post_transform", scoreTransforms...)
	// The operator gives float32, but for float64 rows skl2onnx declares a result of float64.
	dt, g := ebb.Float32, n.Model().Graph
	for i, e := range g.Outputs() {
		for e.Is("Identity") {
			e = e.From.Input(0)
		}
		if declared := g.OutputPorts[i].Type; e != nil && e.From == n && declared != nil && graph.Carrier(declared.Element) == ebb.Float64 {
			dt = ebb.Float64
		}
	}
	return func(c *graph.Call) { c.Set(0, inType(c, transformScores(c, trees.score(c), transform), dt)) }
}

func buildTreeClassifier(n *graph.Node) graph.Kernel {
	labels, transform := classLabels(n, "classlabels_int64s"), n.Choice("post_transform", scoreTransforms...)
	spec, name := readTrees(n, "class", checkTargets(n, labels.Len()))
	// Exporters give two classes a single score, which they file under the first and mean for the second.
	isSingle := spec.Targets == 2 && len(spec.Base) < 2 && !slices.ContainsFunc(spec.Votes, func(v forest.Vote) bool { return v.Target != 0 })
	isProbability := transform != "LOGISTIC" && !slices.ContainsFunc(spec.Votes, func(v forest.Vote) bool { return v.Weight < 0 })
	if isSingle {
		spec.Targets = 1
	}
	n.Need(len(spec.Base) <= spec.Targets, "it has %d base values for %d classes", len(spec.Base), spec.Targets)
	if len(spec.Base) > 0 {
		spec.Base = append(spec.Base, make([]float64, spec.Targets-len(spec.Base))...)
	}
	trees := compileForest(n, spec, name)
	if isSingle && isProbability {
		trees.complement = func(second float64) float64 { return 1 - second }
	} else if isSingle {
		trees.complement = func(second float64) float64 { return -second }
	}
	return func(c *graph.Call) {
		scores := trees.score(c)
		classify(c, labels, scores, scores, transform)
	}
}

// A nodeIndex finds the position of a node in the lists of the older operators, by its tree and its id.
type nodeIndex struct {
	trees map[int64][]int32 // by id, for ids under the number of the tree's nodes; one more than the position
	rest  map[[2]int64]int32

	lastTree int64
	last     []int32
}

// find returns -1 for a node that does not exist.
func (x *nodeIndex) find(tree, id int64) int32 {
	if tree != x.lastTree || x.last == nil {
		x.lastTree, x.last = tree, x.trees[tree]
	}
	if id >= 0 && id < int64(len(x.last)) {
		return x.last[id] - 1
	}
	return x.rest[[2]int64{tree, id}] - 1
}

// indexNodes also returns the position of each tree's first node, which is its root.
func indexNodes(n *graph.Node, trees, ids []int64) (x *nodeIndex, roots []int32) {
	x = &nodeIndex{trees: map[int64][]int32{}, rest: map[[2]int64]int32{}}
	positions := make([]int32, len(ids))
	for start, end := 0, 0; start < len(ids); start = end {
		tree := trees[start]
		for end < len(ids) && trees[end] == tree {
			end++
		}
		n.Need(x.trees[tree] == nil, "the nodes of its tree %d are not listed together", tree)
		x.trees[tree], roots = positions[start:end], append(roots, int32(start))
		for i := start; i < end; i++ {
			if id := ids[i]; x.find(tree, id) >= 0 {
				n.Need(false, "its tree %d has two nodes numbered %d", tree, id)
			} else if id >= 0 && id < int64(end-start) {
				positions[start+int(id)] = int32(i + 1)
			} else {
				x.rest[[2]int64{tree, id}] = int32(i + 1)
			}
		}
	}
	return x, roots
}

var branchModes = []string{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"}

// readTrees reads the attributes that the classifier and the regressor share. Those of the votes
// begin with prefix.
func readTrees(n *graph.Node, prefix string, targets int) (*forest.Spec, func(split int32) string) {
	n.Ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
	trees, ids, modes, features := n.Int64s("nodes_treeids"), n.Int64s("nodes_nodeids"), n.Strings("nodes_modes"), n.Int64s("nodes_featureids")
	thresholds, trues, falses := eitherFloats(n, "nodes_values"), n.Int64s("nodes_truenodeids"), n.Int64s("nodes_falsenodeids")
	sameLengths(n, "nodes", len(ids), len(trees), len(modes), len(features), len(thresholds), len(trues), len(falses))
	index, roots := indexNodes(n, trees, ids)
	spec := &forest.Spec{Targets: targets, Base: eitherFloats(n, "base_values"), Aggregate: forest.Sum}
	children := make([]int32, len(ids)) // each node as a child of a split
	for i, mode := range modes {
		if children[i] = int32(i - spec.Leaves); mode == "LEAF" {
			children[i] = ^int32(spec.Leaves)
			spec.Leaves++
		}
	}
	child := func(tree, id int64) int32 {
		at := index.find(tree, id)
		if at < 0 {
			n.Need(false, "it refers to node %d of tree %d, which does not exist", id, tree)
		}
		return children[at]
	}
	nanIsTrue := nanRule(n, len(ids))
	spec.Splits = make([]forest.Split, len(ids)-spec.Leaves)
	for i, at := range children {
		if at < 0 {
			continue
		}
		mode := slices.Index(branchModes, modes[i])
		if mode < 0 {
			n.Refuse("with a node of mode %.100q", modes[i])
		} else if features[i] < 0 || features[i] >= math.MaxInt32 {
			n.Need(false, "node %d of its tree %d tests feature %d, which is out of range", ids[i], trees[i], features[i])
		}
		spec.Splits[at] = forest.Split{
			Threshold: thresholds[i], Feature: int32(features[i]), Mode: forest.Mode(mode), NaNIsTrue: nanIsTrue(i),
			True: child(trees[i], trues[i]), False: child(trees[i], falses[i]),
		}
	}
	for _, root := range roots {
		spec.Roots = append(spec.Roots, children[root])
	}
	voteTrees, voteNodes, voteTargets, weights := n.Int64s(prefix+"_treeids"), n.Int64s(prefix+"_nodeids"), n.Int64s(prefix+"_ids"), eitherFloats(n, prefix+"_weights")
	sameLengths(n, "weights", len(weights), len(voteTrees), len(voteNodes), len(voteTargets))
	spec.Votes = make([]forest.Vote, 0, len(weights))
	for i, target := range voteTargets {
		if target < 0 || target >= int64(targets) {
			n.Need(false, "node %d of its tree %d has a weight for %s %d, and there are %d", voteNodes[i], voteTrees[i], prefix, target, targets)
		}
		// Old exporters gave weights to splits too, which no row can end at.
		if leaf := child(voteTrees[i], voteNodes[i]); leaf < 0 {
			spec.Votes = append(spec.Votes, forest.Vote{Leaf: ^leaf, Target: int32(target), Weight: weights[i]})
		}
	}
	return spec, func(split int32) string {
		i := slices.Index(children, split)
		return fmt.Sprintf("node %d of tree %d", ids[i], trees[i])
	}
}

// tensorFloats returns the elements of a tensor attribute, or nil if it is absent.
func tensorFloats(n *graph.Node, name string) (list []float64) {
	if v := n.Tensor(name); v != nil {
		n.Prepare(func(c *graph.Call) {
			list = graph.Read[float64](c, c.Cast(c.TensorOf(v), ebb.Float64))
			c.Drop(v)
		})
	}
	return list
}

// eitherFloats reads an attribute that has another form, as a tensor, for float64.
func eitherFloats(n *graph.Node, name string) []float64 {
	narrow, list := n.Floats(name), tensorFloats(n, name+"_as_tensor")
	n.Need(len(narrow) == 0 || len(list) == 0, "it has both %s and %[1]s_as_tensor", name)
	list = slices.Grow(list, len(narrow))
	for _, v := range narrow {
		list = append(list, float64(v))
	}
	return list
}
