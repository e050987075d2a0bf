package conformance

// tolerances says how close the floats of each method of Scope must come. One that is
// not listed must be exact, and a random one is compared as a distribution instead.
var tolerances = map[string]tolerance{
	"Div":       rounded,
	"Mod":       ordered,
	"Pow":       fromMath,
	"Maximum":   ordered,
	"Minimum":   ordered,
	"Scale":     rounded,
	"AddScalar": rounded,
	"PowScalar": fromMath,
	"Clamp":     ordered,

	"Exp":        rounded,
	"Expm1":      rounded,
	"Log":        rounded,
	"Log1p":      rounded,
	"Sqrt":       rounded,
	"Rsqrt":      rounded,
	"Reciprocal": rounded,
	"Sin":        fromMath,
	"Cos":        fromMath,
	"Tan":        fromMath,
	"Tanh":       rounded,
	"Erf":        rounded,
	"Atan2":      rounded,

	"Relu":      ordered,
	"Sigmoid":   rounded,
	"Gelu":      gated,
	"GeluTanh":  cancelled,
	"Silu":      rounded,
	"Softplus":  rounded,
	"LeakyRelu": rounded,
	"Elu":       rounded,

	"Arange":   cancelled,
	"Linspace": cancelled,

	"Sum":       summed,
	"Prod":      summed,
	"Mean":      summed,
	"LogSumExp": summed,
	"Norm":      rooted,
	"Var":       summed,
	"Std":       rooted,
	"Max":       ordered,
	"Min":       ordered,

	"CumSum":     summed,
	"Softmax":    proportion,
	"LogSoftmax": summed,

	"ScatterAdd": summed,

	"MatMul":      dotted,
	"MixedMatMul": dotted,
	"LayerNorm":   summed,
	"Attention":   summed,
	"Conv2D":      dotted,
	"MaxPool2D":   ordered,
	"AvgPool2D":   summed,
}
