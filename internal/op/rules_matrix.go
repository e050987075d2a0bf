package op

// broadcastBatch gives the arrays, which have at least two axes, the same
// leading axes, and returns those followed by rows and cols.
func broadcastBatch(arrays []Array, rows, cols int) (Layout, error) {
	var joined Layout
	for i := range arrays {
		if err := joined.joinShape(arrays[i].Shape[:arrays[i].Rank-2]); err != nil {
			return joined, err
		}
	}
	batch := joined.Rank
	joined.Rank += 2
	for i := range arrays {
		in := &arrays[i]
		joined.Shape[batch], joined.Shape[batch+1] = in.matrix()
		if err := joined.SetDense(joined.Dims()...); err != nil {
			return joined, err
		}
		if err := in.BroadcastTo(joined.Dims()); err != nil {
			return joined, err
		}
	}
	joined.Shape[batch], joined.Shape[batch+1] = rows, cols
	return joined, joined.SetDense(joined.Dims()...)
}

func (l *Layout) matrix() (rows, cols int) { return l.Shape[l.Rank-2], l.Shape[l.Rank-1] }

func inferMatMul(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	return inferProduct(c)
}

func inferMixedMatMul(c *Call, spec *Spec) error {
	const narrow TypeSet = 1<<Float16 | 1<<BFloat16 | 1<<Int8
	if err := checkTypes(spec, c.In[:1]); err != nil {
		return err
	}
	switch weights := &c.In[1]; {
	case !narrow.Has(weights.DType):
		return Errorf(ErrDType, "the weights are %v, need %v", weights.DType, narrow)
	case weights.Rank != 2:
		return Errorf(ErrShape, "the weights must be a matrix")
	}
	return inferProduct(c)
}

func inferProduct(c *Call) error {
	a, b := &c.In[0], &c.In[1]
	if a.Rank == 0 || b.Rank == 0 {
		return Errorf(ErrShape, "a scalar has no matrix product; use Mul")
	}
	aVector, bVector := a.Rank == 1, b.Rank == 1
	if aVector {
		a.Layout = Layout{2, [MaxRank]int{1, a.Shape[0]}, [MaxRank]int{0, a.Strides[0]}}
	}
	if bVector {
		b.Rank, b.Shape[1], b.Strides[1] = 2, 1, 0
	}
	m, k := a.matrix()
	inner, n := b.matrix()
	if k != inner {
		return Errorf(ErrShape, "the inner sizes, %d and %d, differ", k, inner)
	}
	product, err := broadcastBatch(c.In, m, n)
	if err != nil {
		return err
	}
	var added AxisSet
	if aVector {
		added |= 1 << (product.Rank - 2)
	}
	if bVector {
		added |= 1 << (product.Rank - 1)
	}
	product.Remove(added)
	c.Out[0] = Array{DType: a.DType, Layout: product}
	return nil
}

// AttentionArgs adjust the scores of Attention.
type AttentionArgs struct {
	Scale float64
	// Causal lets query i see only the keys up to i + keys - queries.
	Causal bool
}

// Attention returns the arguments of Attention.
func (a *Args) Attention() *AttentionArgs { return unpack[AttentionArgs](a) }

func inferAttention(c *Call, spec *Spec) error {
	qkv := c.In[:3]
	if err := checkTypes(spec, qkv); err != nil {
		return err
	}
	if min(qkv[0].Rank, qkv[1].Rank, qkv[2].Rank) < 2 {
		return Errorf(ErrShape, "queries, keys and values need at least 2 axes")
	}
	queries, queryWidth := qkv[0].matrix()
	keys, keyWidth := qkv[1].matrix()
	values, valueWidth := qkv[2].matrix()
	if queryWidth != keyWidth {
		return Errorf(ErrShape, "queries have width %d, and keys %d", queryWidth, keyWidth)
	}
	if keys != values {
		return Errorf(ErrShape, "there are %d keys and %d values", keys, values)
	}
	result, err := broadcastBatch(qkv, queries, valueWidth)
	if err != nil {
		return err
	}
	c.Out[0] = Array{DType: qkv[0].DType, Layout: result}
	if len(c.In) == 3 {
		return nil
	}
	mask := &c.In[3]
	if mask.DType != Bool && mask.DType != qkv[0].DType {
		return Errorf(ErrDType, "the mask is %v, need bool or %v", mask.DType, qkv[0].DType)
	}
	result.Shape[result.Rank-1] = keys
	return mask.BroadcastTo(result.Dims())
}

// PagedArgs adjust the scores of PagedAttention.
type PagedArgs struct {
	Scale float64
	// Window, unless it is 0, is how many keys a query sees, its own included.
	Window int
	// These are the extremes of the table, for a device that cannot read it while it plans.
	FewestQueries, MostQueries, MostKeys int
}

// PagedColumns is the width of PagedAttention's table.
const PagedColumns = 5

// Paged returns the arguments of PagedAttention.
func (a *Args) Paged() *PagedArgs { return unpack[PagedArgs](a) }

func inferPagedAttention(c *Call, spec *Spec) error {
	q, pages := &c.In[0], c.In[2:]
	if err := checkTypes(spec, c.In[:1]); err != nil {
		return err
	}
	for i := range pages {
		if page := &pages[i]; page.DType != q.DType {
			return Errorf(ErrDType, "the queries are %v, and a page is %v", q.DType, page.DType)
		} else if page.Rank != 3 || [3]int(page.Shape[:]) != [3]int(pages[i%2].Shape[:]) {
			return Errorf(ErrShape, "the pages must be [slots, groups, width], and all alike")
		}
	}
	k, v := &pages[0], &pages[1]
	switch {
	case q.Rank != 3 || q.Shape[2] != k.Shape[2]:
		return Errorf(ErrShape, "the queries must be [tokens, heads, width], with the width of the keys")
	case k.Shape[0] != v.Shape[0] || k.Shape[1] != v.Shape[1]:
		return Errorf(ErrShape, "keys and values differ in their slots or groups")
	case k.Len() == 0 || q.Shape[1]%k.Shape[1] != 0:
		return Errorf(ErrShape, "the pages are empty, or %d heads do not form %d equal groups", q.Shape[1], k.Shape[1])
	}
	c.Out[0] = Array{DType: q.DType}
	return c.Out[0].SetDense(q.Shape[0], q.Shape[1], v.Shape[2])
}
