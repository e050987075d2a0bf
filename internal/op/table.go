package op

// A Code names an operation. Unless its comment says otherwise, an operation
// gives what its PyTorch namesake gives, NaN and Inf included; 16-bit floats
// compute in float32 and round once; and integers wrap around.
type Code uint8

// The operations. The comments name the type of their Args, if they have any.
const (
	// These have no input. The caller sets the type and layout of Out[0].
	Fill    Code = iota // a Scalar everywhere; Out[0] may be strided
	Arange              // ArangeArgs
	Uniform             // UniformArgs
	Normal              // NormalArgs
	RandInt             // UniformArgs; integers, without bias
	// Permutation lists the positions of the Float64 values that Uniform would draw with these
	// UniformArgs, from that of the least up. Only the Key matters.
	Permutation

	// Copy converts In[0] to the type of Out[0], which the caller sets and which
	// may be strided. Floats become integers by truncating to int64, saturating,
	// with NaN as 0, and then wrapping to the narrower type.
	Copy

	// Elementwise operations. Infer broadcasts every input to the output's shape.
	Neg
	Abs
	Sign
	Relu
	Floor
	Ceil
	Round // halves go to even
	Trunc
	Scale     // x * Scalar, which is whole for integers
	AddScalar // x + Scalar, which is whole for integers
	PowScalar // x ** Scalar
	Clamp     // ClampArgs
	Exp
	Expm1
	Log
	Log1p
	Sqrt
	Rsqrt
	Reciprocal
	Sin
	Cos
	Tan
	Tanh
	Erf
	Sigmoid
	Gelu     // with erf
	GeluTanh // the tanh approximation
	Silu
	HardSwish
	Softplus
	LeakyRelu // its Scalar is the slope
	Elu       // its Scalar is alpha
	IsNaN
	IsInf
	IsFinite
	Not // logical on bools and bitwise on integers, as And, Or and Xor are
	Add
	Sub
	Mul
	Div
	FloorDiv // the core refuses an integer divisor of 0; a kernel that still meets one gives 0
	Mod      // PyTorch's remainder; see FloorDiv
	Pow
	Maximum
	Minimum
	Atan2
	And
	Or
	Xor
	Equal
	NotEqual
	Less
	LessEqual
	Greater
	GreaterEqual
	Where // In[1] where In[0] is true, else In[2]

	// Reductions take ReduceArgs. Long float sums are as accurate as pairwise ones.
	Sum // integers and bools give int64, as in Prod and CumSum
	Prod
	Mean
	Max
	Min
	Var
	Std       // the root of Var, which need not fit the type itself
	Norm      // the root of the sum of squares, which need not either
	PeakLogit // Max, but ErrIndex where that is not finite, since such logits give no distribution
	LogSumExp
	Any
	All
	ArgMax // the row-major position among Axes, as int64; the first wins, and NaN beats all
	ArgMin

	// These work along an Axis.
	CumSum
	Softmax
	LogSoftmax
	Flip

	// These take SortArgs. They are stable, and put NaN above all. Out[1] holds int64 positions.
	Sort
	TopK

	// LayerNorm normalises the last axis (NormArgs), then multiplies by
	// In[1] and adds In[2], both vectors. In[2], or both, may be absent.
	LayerNorm
	RMSNorm // the same with no centring and no bias
	// Rotary turns pairs of the last axis of In[0] (RotaryArgs) by the cosines In[1] and the sines
	// In[2], whose other axes Infer broadcasts. The core casts 16-bit floats first.
	Rotary
	Triu // zeroes what lies below a diagonal of the last two axes (TriangleArgs)
	Tril

	// In these, In[1] holds int32 or int64 positions along an Axis of In[0]. The
	// core checks them; a kernel that still meets a bad one returns ErrIndex.
	Take       // NumPy's take: the axes of In[1] stand in place of Axis
	Gather     // torch.gather; Infer broadcasts the other axes of In[1] to In[0]'s
	Scatter    // a copy of In[0] with In[2] written at the positions, the last winning; In[1] and In[2] have one shape, which is In[0]'s off Axis
	ScatterAdd // the same, adding in row-major order; Out[0] may be In[0] itself

	// Concat joins its inputs along an Axis, and Pad takes PadArgs. The core runs
	// both as Copy and Fill, so engines never see them.
	Concat
	Pad

	// MatMul multiplies [batch..., M, K] by [batch..., K, N]. Infer turns vectors
	// into matrices and broadcasts the batch axes. The output holds
	// [batch..., M, N] densely, though its own shape lacks a vector's axis.
	MatMul
	// MixedMatMul is MatMul of float32 by a matrix of a narrower type, as float32.
	MixedMatMul

	// These take a BlockFormat. Blocks are uint8, and lie along the last axis.
	BlockMatMul  // In[0], [..., K], rounded to 8 bits, by the transpose of the matrix in the blocks In[1]
	DecodeBlocks // as float32
	EncodeBlocks

	// PackMatrix lays a matrix out in panels (see PanelCols). The two products multiply In[0],
	// [..., K], by the panels In[1]. They take PackedArgs, and only dense inputs.
	PackMatrix
	PackedMatMul
	IntegerMatMul

	// Attention is softmax(Scale * q·kᵀ + mask)·v, for q [batch..., Tq, D],
	// k [batch..., Tk, D] and v [batch..., Tk, Dv]. The optional In[3] is a mask
	// [batch..., Tq, Tk]: bools that are true where attention is allowed, or
	// floats to add. Infer broadcasts the batch axes and the mask. It takes
	// AttentionArgs. A query that sees no key gives zeros.
	Attention
	// PagedAttention is causal Attention for several sequences whose keys and values lie in
	// pages. In[0] is q [tokens, heads, D]. In[1] is a dense Int32 table with a row for each
	// sequence: its queries, its keys, 1 if its queries are rivals, its first token and its
	// first page. The rest are dense pages [slots, groups, D], keys and values in turn, as
	// many as the table implies. It takes PagedArgs.
	PagedAttention

	// These slide a Window over In[0], [batch, channels, height, width], of which
	// only the batch may be empty.
	Conv2D    // ConvArgs; by In[1], [filters, channels / Groups, height, width], plus the optional In[2], [filters]
	MaxPool2D // padding never wins
	AvgPool2D // padding counts as zeros

	// These are gradients of the three above, with the same arguments. In[0] is
	// the gradient of the result. The caller sets the type and shape of Out[0].
	Conv2DInputGradient  // In[1] is the weight
	Conv2DWeightGradient // In[1] is the images
	MaxPool2DGradient    // In[1] is the images; the first of equals wins, or the last NaN
	AvgPool2DGradient

	// TakeWeighted is Take along an Axis by the positions In[1], [results, terms], summed over
	// the terms with the weights In[2]. It leaves out terms whose weight is 0. All are dense.
	TakeWeighted
	// SpreadWeighted is its transpose, and so its gradient. The caller sets the type and shape of Out[0].
	SpreadWeighted

	// Recurrence runs a recurrent layer over whole sequences. Both take RecurrentArgs, and
	// rules_recurrent.go lists their operands.
	Recurrence
	RecurrenceGradient

	// These update a parameter, Out[0], and its state, the other outputs, in place.
	// In[0] is the gradient.
	SGDUpdate  // SGDArgs
	AdamUpdate // AdamArgs

	// Model runs an exported model, which sets its own outputs. Engines never see it.
	Model

	NumCodes
)

// A Check is a condition on the values of In[1], which the core tests at the
// call so that the error does not depend on when the operation runs.
type Check uint8

// The checks.
const (
	NoCheck    Check = iota
	InRange          // positions lie within Axis of In[0]
	NonZeroInt       // an integer divisor holds no 0
)

// A Spec declares an operation.
type Spec struct {
	Name  string
	Types TypeSet // of the data operands
	// InPlace says that the output may lie exactly over an input.
	InPlace bool
	// Unchecked holds the types for which the shape rule can be skipped: given operands of one
	// shape and type, and any Scalar, the result has that shape and type too.
	Unchecked TypeSet
	Check     Check
	// ExtraOutputs counts the results after the first.
	ExtraOutputs int
	// PositionBound is set if the last output holds positions. It returns a number above
	// them all, so that they need no check when they are used as indices, or 0 if it knows none.
	PositionBound func(*Call) int
	rule          func(*Call, *Spec) error
}

func elementwise(name string, types TypeSet) Spec {
	return Spec{Name: name, Types: types, InPlace: true, Unchecked: types, rule: inferElementwise}
}

func predicate(name string) Spec {
	return Spec{Name: name, Types: AllTypes, InPlace: true, rule: inferPredicate}
}

func withScalar(name string) Spec {
	return Spec{Name: name, Types: Numbers, InPlace: true, Unchecked: Floats, rule: inferWithScalar}
}

func division(name string) Spec {
	return Spec{Name: name, Types: Numbers, InPlace: true, Unchecked: Floats, Check: NonZeroInt, rule: inferElementwise}
}

func windowGradient(name string) Spec {
	return Spec{Name: name, Types: 1<<Float32 | 1<<Float64, rule: inferWindowGradient}
}

var specs = [NumCodes]Spec{
	Fill:    {Name: "Fill", Types: AllTypes, rule: inferFill},
	Arange:  {Name: "Arange", Types: Numbers, PositionBound: arangeBound, rule: inferArange},
	Uniform: {Name: "Uniform", Types: Floats, rule: inferUniform},
	Normal:  {Name: "Normal", Types: Floats, rule: inferNormal},
	RandInt: {Name: "RandInt", Types: Integers, PositionBound: randomBound, rule: inferUniform},
	Copy:    {Name: "Copy", Types: AllTypes, InPlace: true, rule: inferCopy},

	Permutation: {Name: "Permutation", Types: 1 << Int64, rule: inferUniform},

	Neg:          elementwise("Neg", Numbers),
	Abs:          elementwise("Abs", Numbers),
	Sign:         elementwise("Sign", Numbers),
	Relu:         elementwise("Relu", Numbers),
	Floor:        elementwise("Floor", Numbers),
	Ceil:         elementwise("Ceil", Numbers),
	Round:        elementwise("Round", Numbers),
	Trunc:        elementwise("Trunc", Numbers),
	Scale:        withScalar("Scale"),
	AddScalar:    withScalar("AddScalar"),
	PowScalar:    elementwise("PowScalar", Floats),
	Clamp:        {Name: "Clamp", Types: Numbers, InPlace: true, PositionBound: clampBound, rule: inferClamp},
	Exp:          elementwise("Exp", Floats),
	Expm1:        elementwise("Expm1", Floats),
	Log:          elementwise("Log", Floats),
	Log1p:        elementwise("Log1p", Floats),
	Sqrt:         elementwise("Sqrt", Floats),
	Rsqrt:        elementwise("Rsqrt", Floats),
	Reciprocal:   elementwise("Reciprocal", Floats),
	Sin:          elementwise("Sin", Floats),
	Cos:          elementwise("Cos", Floats),
	Tan:          elementwise("Tan", Floats),
	Tanh:         elementwise("Tanh", Floats),
	Erf:          elementwise("Erf", Floats),
	Sigmoid:      elementwise("Sigmoid", Floats),
	Gelu:         elementwise("Gelu", Floats),
	GeluTanh:     elementwise("GeluTanh", Floats),
	HardSwish:    elementwise("HardSwish", Floats),
	Silu:         elementwise("Silu", Floats),
	Softplus:     elementwise("Softplus", Floats),
	LeakyRelu:    elementwise("LeakyRelu", Floats),
	Elu:          elementwise("Elu", Floats),
	IsNaN:        predicate("IsNaN"),
	IsInf:        predicate("IsInf"),
	IsFinite:     predicate("IsFinite"),
	Not:          elementwise("Not", Bits),
	Add:          elementwise("Add", Numbers),
	Sub:          elementwise("Sub", Numbers),
	Mul:          elementwise("Mul", Numbers),
	Div:          elementwise("Div", Floats),
	FloorDiv:     division("FloorDiv"),
	Mod:          division("Mod"),
	Pow:          elementwise("Pow", Numbers),
	Maximum:      elementwise("Maximum", AllTypes),
	Minimum:      elementwise("Minimum", AllTypes),
	Atan2:        elementwise("Atan2", Floats),
	And:          elementwise("And", Bits),
	Or:           elementwise("Or", Bits),
	Xor:          elementwise("Xor", Bits),
	Equal:        predicate("Equal"),
	NotEqual:     predicate("NotEqual"),
	Less:         predicate("Less"),
	LessEqual:    predicate("LessEqual"),
	Greater:      predicate("Greater"),
	GreaterEqual: predicate("GreaterEqual"),
	Where:        {Name: "Where", Types: AllTypes, InPlace: true, rule: inferWhere},

	Sum:       {Name: "Sum", Types: AllTypes, rule: inferTotal},
	Prod:      {Name: "Prod", Types: AllTypes, rule: inferTotal},
	Mean:      {Name: "Mean", Types: Floats, rule: inferReduction},
	Max:       {Name: "Max", Types: AllTypes, rule: inferExtreme},
	Min:       {Name: "Min", Types: AllTypes, rule: inferExtreme},
	Var:       {Name: "Var", Types: Floats, rule: inferReduction},
	Std:       {Name: "Std", Types: Floats, rule: inferReduction},
	Norm:      {Name: "Norm", Types: Floats, rule: inferReduction},
	PeakLogit: {Name: "PeakLogit", Types: Floats, rule: inferExtreme},
	LogSumExp: {Name: "LogSumExp", Types: Floats, rule: inferReduction},
	Any:       {Name: "Any", Types: Bools, rule: inferReduction},
	All:       {Name: "All", Types: Bools, rule: inferReduction},
	ArgMax:    {Name: "ArgMax", Types: AllTypes, PositionBound: reducedCount, rule: inferExtreme},
	ArgMin:    {Name: "ArgMin", Types: AllTypes, PositionBound: reducedCount, rule: inferExtreme},

	CumSum:     {Name: "CumSum", Types: AllTypes, InPlace: true, rule: inferCumSum},
	Softmax:    {Name: "Softmax", Types: Floats, InPlace: true, rule: inferAlongAxis},
	LogSoftmax: {Name: "LogSoftmax", Types: Floats, InPlace: true, rule: inferAlongAxis},
	Flip:       {Name: "Flip", Types: AllTypes, rule: inferAlongAxis},
	Sort:       {Name: "Sort", Types: AllTypes, ExtraOutputs: 1, PositionBound: sortedCount, rule: inferSort},
	TopK:       {Name: "TopK", Types: AllTypes, ExtraOutputs: 1, PositionBound: sortedCount, rule: inferSort},
	LayerNorm:  {Name: "LayerNorm", Types: Floats, InPlace: true, rule: inferNorm},
	RMSNorm:    {Name: "RMSNorm", Types: Floats, InPlace: true, rule: inferNorm},
	Rotary:     {Name: "Rotary", Types: 1<<Float32 | 1<<Float64, InPlace: true, rule: inferRotary},
	Triu:       {Name: "Triu", Types: AllTypes, InPlace: true, rule: inferTriangle},
	Tril:       {Name: "Tril", Types: AllTypes, InPlace: true, rule: inferTriangle},

	Take:       {Name: "Take", Types: AllTypes, Check: InRange, rule: inferTake},
	Gather:     {Name: "Gather", Types: AllTypes, Check: InRange, rule: inferGather},
	Scatter:    {Name: "Scatter", Types: AllTypes, Check: InRange, rule: inferScatter},
	ScatterAdd: {Name: "ScatterAdd", Types: Numbers, Check: InRange, rule: inferScatter},
	Concat:     {Name: "Concat", Types: AllTypes, rule: inferConcat},
	Pad:        {Name: "Pad", Types: AllTypes, rule: inferPad},

	MatMul:      {Name: "MatMul", Types: Numbers, rule: inferMatMul},
	MixedMatMul: {Name: "MixedMatMul", Types: 1 << Float32, rule: inferMixedMatMul},
	Attention:   {Name: "Attention", Types: Floats, rule: inferAttention},

	PagedAttention: {Name: "PagedAttention", Types: Floats, rule: inferPagedAttention},

	BlockMatMul:  {Name: "BlockMatMul", Types: 1 << Float32, rule: inferBlockMatMul},
	DecodeBlocks: {Name: "DecodeBlocks", Types: 1 << Uint8, rule: inferDecodeBlocks},
	EncodeBlocks: {Name: "EncodeBlocks", Types: 1 << Float32, rule: inferEncodeBlocks},

	PackMatrix:    {Name: "PackMatrix", Types: 1<<Float32 | 1<<Int8 | 1<<Uint8, rule: inferPackMatrix},
	PackedMatMul:  {Name: "PackedMatMul", Types: 1 << Float32, rule: inferPackedMatMul},
	IntegerMatMul: {Name: "IntegerMatMul", Types: 1<<Float32 | 1<<Int8 | 1<<Uint8, rule: inferIntegerMatMul},

	Conv2D:               {Name: "Conv2D", Types: Floats, rule: inferConv},
	MaxPool2D:            {Name: "MaxPool2D", Types: Floats, rule: inferPool},
	AvgPool2D:            {Name: "AvgPool2D", Types: Floats, rule: inferPool},
	Conv2DInputGradient:  windowGradient("Conv2DInputGradient"),
	Conv2DWeightGradient: windowGradient("Conv2DWeightGradient"),
	MaxPool2DGradient:    windowGradient("MaxPool2DGradient"),
	AvgPool2DGradient:    windowGradient("AvgPool2DGradient"),

	TakeWeighted:   {Name: "TakeWeighted", Types: 1<<Float32 | 1<<Float64, Check: InRange, rule: inferTakeWeighted},
	SpreadWeighted: {Name: "SpreadWeighted", Types: 1<<Float32 | 1<<Float64, rule: inferSpreadWeighted},

	Recurrence:         {Name: "Recurrence", Types: 1<<Float32 | 1<<Float64, InPlace: true, ExtraOutputs: 2, rule: inferRecurrence},
	RecurrenceGradient: {Name: "RecurrenceGradient", Types: 1<<Float32 | 1<<Float64, InPlace: true, ExtraOutputs: 2, rule: inferRecurrenceGradient},

	SGDUpdate:  {Name: "SGDUpdate", Types: Floats, rule: inferUpdate},
	AdamUpdate: {Name: "AdamUpdate", Types: Floats, rule: inferUpdate},

	Model: {Name: "Model", Types: AllTypes},
}

// Spec returns the declaration of the operation.
func (c Code) Spec() *Spec { return &specs[c] }

func (c Code) String() string { return specs[c].Name }

// Infer checks the operands and arguments of c, and sets the type and layout of
// each output, for which c.Out has room. It broadcasts the layouts in c.In as
// the operation's comment says.
func Infer(c *Call) error {
	spec := &specs[c.Op]
	return spec.rule(c, spec)
}
