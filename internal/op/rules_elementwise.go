package op

import "math"

// checkTypes requires one accepted type of all the arrays.
func checkTypes(spec *Spec, arrays []Array) error {
	first := arrays[0].DType
	for i := range arrays {
		if arrays[i].DType != first {
			return Errorf(ErrDType, "%v and %v differ; Cast one of them", first, arrays[i].DType)
		}
	}
	return checkType(spec.Types, first)
}

func checkType(want TypeSet, got DType) error {
	if !want.Has(got) {
		return Errorf(ErrDType, "got %v, need %v", got, want)
	}
	return nil
}

func checkHolds(d DType, values ...float64) error {
	for _, v := range values {
		if !d.Holds(v) {
			return Errorf(ErrDType, "%v cannot hold %v", d, v)
		}
	}
	return nil
}

// like gives the first output the type of an input and the dense form of its shape.
func like(c *Call, in *Array) error {
	c.Out[0].DType = in.DType
	return c.Out[0].SetDense(in.Dims()...)
}

func inferFill(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.Out); err != nil {
		return err
	}
	return checkHolds(c.Out[0].DType, c.Args.Scalar())
}

// ArangeArgs give row-major position i the value Start + i*Step.
type ArangeArgs struct{ Start, Step float64 }

// Arange returns the arguments of Arange.
func (a *Args) Arange() *ArangeArgs { return unpack[ArangeArgs](a) }

func inferArange(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.Out); err != nil || c.Out[0].Len() == 0 {
		return err
	}
	a := c.Args.Arange()
	return checkHolds(c.Out[0].DType, a.Start, a.Start+float64(c.Out[0].Len()-1)*a.Step)
}

// A RandomKey selects a sequence of random numbers. Element i of a result depends on
// the key and on i alone.
type RandomKey struct{ Seed, Stream uint64 }

// UniformArgs ask for numbers in [Low, High), which holds after rounding too.
type UniformArgs struct {
	Low, High float64
	Key       RandomKey
}

// Uniform returns the arguments of Uniform, RandInt and Permutation.
func (a *Args) Uniform() *UniformArgs { return unpack[UniformArgs](a) }

func inferUniform(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.Out); err != nil {
		return err
	}
	a := c.Args.Uniform()
	if width := a.High - a.Low; !(width > 0) || math.IsInf(width, 0) {
		return Errorf(ErrIndex, "the range [%v, %v) is empty or not finite", a.Low, a.High)
	}
	return checkHolds(c.Out[0].DType, a.Low, a.High-1)
}

// NormalArgs describe a normal distribution.
type NormalArgs struct {
	Mean, Std float64
	Key       RandomKey
}

// Normal returns the arguments of Normal.
func (a *Args) Normal() *NormalArgs { return unpack[NormalArgs](a) }

func inferNormal(c *Call, spec *Spec) error {
	if std := c.Args.Normal().Std; !(std >= 0) {
		return Errorf(ErrIndex, "the standard deviation is %v, and must be 0 or more", std)
	}
	return checkTypes(spec, c.Out)
}

func inferCopy(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.Out); err != nil {
		return err
	}
	return c.In[0].BroadcastTo(c.Out[0].Dims())
}

// broadcast gives the output and every input the shape that the inputs join to.
func broadcast(c *Call, result DType) error {
	out := &c.Out[0]
	out.DType, out.Rank, out.Shape = result, c.In[0].Rank, c.In[0].Shape
	for i := 1; i < len(c.In); i++ {
		if err := out.joinShape(c.In[i].Dims()); err != nil {
			return err
		}
	}
	if err := out.SetDense(out.Dims()...); err != nil {
		return err
	}
	for i := range c.In {
		if err := c.In[i].BroadcastTo(out.Dims()); err != nil {
			return err
		}
	}
	return nil
}

func inferElementwise(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	return broadcast(c, c.In[0].DType)
}

func inferPredicate(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	return broadcast(c, Bool)
}

func inferWithScalar(c *Call, spec *Spec) error {
	if d, v := c.In[0].DType, c.Args.Scalar(); Integers.Has(d) && (v != math.Trunc(v) || !Int64.Holds(v)) {
		return Errorf(ErrDType, "%v needs a whole number, not %v; Cast it to a float type", d, v)
	}
	return inferElementwise(c, spec)
}

// ClampArgs are bounds. Either may be infinite, or beyond the range of an integer type.
type ClampArgs struct{ Low, High float64 }

// Clamp returns the arguments of Clamp.
func (a *Args) Clamp() *ClampArgs { return unpack[ClampArgs](a) }

func inferClamp(c *Call, spec *Spec) error {
	a := c.Args.Clamp()
	if !(a.Low <= a.High) {
		return Errorf(ErrIndex, "the range [%v, %v] is empty", a.Low, a.High)
	}
	if d := c.In[0].DType; Integers.Has(d) {
		if a.Low != math.Trunc(a.Low) || a.High != math.Trunc(a.High) {
			return Errorf(ErrDType, "%v needs whole bounds, not [%v, %v]", d, a.Low, a.High)
		}
		if err := checkHolds(d, max(a.Low, 0), min(a.High, 0)); err != nil {
			return err
		}
	}
	return inferElementwise(c, spec)
}

func inferWhere(c *Call, spec *Spec) error {
	if c.In[0].DType != Bool {
		return Errorf(ErrDType, "the condition is %v, not bool", c.In[0].DType)
	}
	if err := checkTypes(spec, c.In[1:]); err != nil {
		return err
	}
	return broadcast(c, c.In[1].DType)
}
