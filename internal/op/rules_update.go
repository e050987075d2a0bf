package op

// The updates read their outputs as well as write them. In the formulas below, p is the
// parameter, g is its gradient, and m and v are its states. The states are dense, and p
// need not be.

// SGDArgs are the coefficients of this step:
//
//	g += Decay*p;  m = Momentum*m + (1-Dampening)*g;  p -= Rate*m
//
// With Nesterov it ends in p -= Rate*(g + Momentum*m), and with no state in p -= Rate*g.
type SGDArgs struct {
	Rate, Decay, Momentum, Dampening float64
	Nesterov                         bool
}

// SGD returns the arguments of SGDUpdate.
func (a *Args) SGD() *SGDArgs { return unpack[SGDArgs](a) }

// AdamArgs are the coefficients of this step:
//
//	g += Decay*p;  m = Beta1*m + (1-Beta1)*g;  v = Beta2*v + (1-Beta2)*g²;  p -= Rate*m / (√v + Epsilon)
//
// With Decoupled it starts with p *= 1-Decay instead.
type AdamArgs struct {
	Rate, Decay, Beta1, Beta2, Epsilon float64
	Decoupled                          bool
}

// Adam returns the arguments of AdamUpdate.
func (a *Args) Adam() *AdamArgs { return unpack[AdamArgs](a) }

// ErrUpdateOverlap refuses operands of an update that share memory.
var ErrUpdateOverlap = Errorf(ErrShape, "the parameter, its gradient and its state must not share memory")

// CheckUpdateOverlap returns ErrUpdateOverlap if it applies. It needs the addresses, so kernels call it.
func CheckUpdateOverlap(c *Call) error {
	for i := range c.Out {
		shared := c.Out[i].Overlaps(&c.In[0])
		for k := range i {
			shared = shared || c.Out[i].Overlaps(&c.Out[k])
		}
		if shared {
			return ErrUpdateOverlap
		}
	}
	return nil
}

func inferUpdate(c *Call, spec *Spec) error {
	parameter, gradient := &c.Out[0], &c.In[0]
	if err := checkType(spec.Types, parameter.DType); err != nil {
		return err
	}
	if gradient.DType != parameter.DType {
		return Errorf(ErrDType, "the gradient must hold %v, as the parameter does", parameter.DType)
	}
	if !gradient.SameShape(&parameter.Layout) {
		return Errorf(ErrShape, "the gradient must have the shape of the parameter")
	}
	want := Float32
	if parameter.DType == Float64 {
		want = Float64
	}
	for i := 1; i < len(c.Out); i++ {
		if c.Out[i].DType != want {
			return Errorf(ErrDType, "the state of a %v parameter must hold %v", parameter.DType, want)
		}
		if !c.Out[i].SameShape(&parameter.Layout) || !c.Out[i].IsDense() {
			return Errorf(ErrShape, "the state must be dense, and have the shape of the parameter")
		}
	}
	return nil
}
