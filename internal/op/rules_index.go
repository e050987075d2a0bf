package op

// checkIndexed checks the types and the axis of an operation that takes positions.
func checkIndexed(c *Call, spec *Spec) (axis int, err error) {
	if err := checkType(spec.Types, c.In[0].DType); err != nil {
		return 0, err
	}
	if !Indices.Has(c.In[1].DType) {
		return 0, Errorf(ErrDType, "indices are %v, need %v", c.In[1].DType, Indices)
	}
	return c.Args.resolveAxis(c.In[0].Rank)
}

func inferTake(c *Call, spec *Spec) error {
	axis, err := checkIndexed(c, spec)
	if err != nil {
		return err
	}
	var buf [2 * MaxRank]int
	dims := c.In[0].Dims()
	shape := append(append(append(buf[:0], dims[:axis]...), c.In[1].Dims()...), dims[axis+1:]...)
	c.Out[0].DType = c.In[0].DType
	return c.Out[0].SetDense(shape...)
}

func inferGather(c *Call, spec *Spec) error {
	axis, err := checkIndexed(c, spec)
	if err != nil {
		return err
	}
	picked, indices := c.In[0], &c.In[1]
	if indices.Rank != picked.Rank {
		return Errorf(ErrShape, "the indices need %d axes, like the tensor", picked.Rank)
	}
	picked.Shape[axis] = indices.Shape[axis]
	if err := like(c, &picked); err != nil {
		return err
	}
	return indices.BroadcastTo(picked.Dims())
}

func inferScatter(c *Call, spec *Spec) error {
	if err := inferGather(c, spec); err != nil {
		return err
	}
	if c.In[2].DType != c.In[0].DType {
		return Errorf(ErrDType, "%v and %v differ; Cast one of them", c.In[0].DType, c.In[2].DType)
	}
	if err := c.In[2].BroadcastTo(c.In[1].Dims()); err != nil {
		return err
	}
	return like(c, &c.In[0])
}

func inferTakeWeighted(c *Call, spec *Spec) error {
	table, positions, weights := &c.In[0], &c.In[1], &c.In[2]
	if err := checkTypes(spec, c.In[:1]); err != nil {
		return err
	}
	axis, err := c.Args.resolveAxis(table.Rank)
	switch {
	case err != nil:
		return err
	case positions.DType != Int32 && positions.DType != Int64:
		return Errorf(ErrDType, "indices must be int32 or int64, not %v", positions.DType)
	case positions.Rank != 2 || !weights.SameShape(&positions.Layout):
		return Errorf(ErrShape, "indices and weights must have one shape, [results, terms]")
	}
	shape := table.Shape
	shape[axis] = positions.Shape[0]
	c.Out[0].DType = table.DType
	return c.Out[0].SetDense(shape[:table.Rank]...)
}

// inferSpreadWeighted trusts the shapes, which come from a TakeWeighted that was checked.
func inferSpreadWeighted(c *Call, spec *Spec) error { return checkTypes(spec, c.In[:1]) }
