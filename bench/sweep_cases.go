package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/resample"
)

// An operand describes a tensor of noise in [Low, High), rounded down for integers and bools.
type operand struct {
	Shape     []int
	Low, High float64
	Type      string // if empty, that of the case
}

// A sweepCase is one operation in one type.
type sweepCase struct {
	operation string // a method of Scope, or a key of sweptFunctions
	variant   string
	dtype     ebb.DType
	// torch is a Python expression in the operands a, b, c and d, and the type dt.
	torch string
	args  []any // operands, ownType, and values that are passed as they are
}

func (c sweepCase) name() string {
	return strings.Join(strings.Fields(fmt.Sprint(c.operation, " ", c.variant, " ", c.dtype)), "/")
}

// ownType stands for the type of the case among its arguments.
type ownType struct{}

// sweptFunctions are the operations that are not methods of Scope.
var sweptFunctions = map[string]any{
	"nn.CrossEntropy": nn.CrossEntropy, "nn.SmoothedCrossEntropy": nn.SmoothedCrossEntropy, "nn.NLL": nn.NLL,
	"nn.MSE": nn.MSE, "nn.L1": nn.L1, "nn.Huber": nn.Huber, "nn.BinaryCrossEntropy": nn.BinaryCrossEntropy,
	"resample.Interpolate": resample.Interpolate, "resample.AdaptiveAvgPool": resample.AdaptiveAvgPool,
	"resample.GridSample": resample.GridSample, "resample.AffineGrid": resample.AffineGrid,
}

// unswept gives the reason why each of the other operations has no case.
var unswept = map[string]string{
	"They make views, and touch no element": "BroadcastTo Chunk Diagonal Reshape Select Slice SliceStep Split Squeeze SwapAxes Transpose Unsqueeze",
	"They serve particular models, and have no like call in PyTorch": "BlockMatMul DecodeBlocks EncodeBlocks IntegerMatMul MixedMatMul " +
		"PackMatrix PackedMatMul UnpackMatrix PagedAttention nn.ChunkedCrossEntropy",
	"The rows for training time them":      "AdamUpdate SGDUpdate",
	"`resample.Interpolate` is made of it": "TakeWeighted",
}

func sweepCases() (cases []sweepCase) {
	const side = 512
	var (
		f32, f64, f16, bf16 = ebb.Float32, ebb.Float64, ebb.Float16, ebb.BFloat16
		i32, i64, u8        = ebb.Int32, ebb.Int64, ebb.Uint8

		single, wide, bools = []ebb.DType{f32}, []ebb.DType{f32, f64}, []ebb.DType{ebb.Bool}
		floats, indices     = []ebb.DType{f32, f64, f16, bf16}, []ebb.DType{f32, i64}
		numbers             = []ebb.DType{f32, f64, f16, bf16, i32, i64}
	)
	within := func(low, high float64, shape ...int) operand { return operand{Shape: shape, Low: low, High: high} }
	noise := func(shape ...int) operand { return within(-4, 4, shape...) }
	below := func(limit float64, shape ...int) operand { return operand{shape, 0, limit, i64.String()} }
	x, positive, row := noise(side, side), within(1, 9, side, side), noise(side)
	mask, images := operand{x.Shape, 0, 2, ebb.Bool.String()}, noise(4, 16, 64, 64)
	dt, random := ownType{}, ebb.NewGenerator(1)

	add := func(name string, types []ebb.DType, torch string, args ...any) {
		operation, variant, _ := strings.Cut(name, " ")
		for _, dtype := range types {
			cases = append(cases, sweepCase{operation, variant, dtype, torch, args})
		}
	}
	// each takes operations as Name, or as Name=function where PyTorch's is not Name in lower case.
	each := func(names string, types []ebb.DType, torch string, args ...any) {
		for pair := range strings.FieldsSeq(names) {
			name, function, renamed := strings.Cut(pair, "=")
			if operation, _, _ := strings.Cut(name, "/"); !renamed {
				function = strings.ToLower(operation)
			}
			add(strings.Replace(name, "/", " ", 1), types, fmt.Sprintf(torch, function), args...)
		}
	}

	each("Add Sub Mul Maximum Minimum", numbers, "torch.%s(a, b)", x, x)
	each("Add Maximum", []ebb.DType{u8}, "torch.%s(a, b)", positive, positive)
	each("Add/row Mul/row", single, "torch.%s(a, b)", x, row)
	each("Add/column Mul/column", single, "torch.%s(a, b)", x, noise(side, 1))
	add("Div", floats, "a / b", x, positive)
	each("FloorDiv=floor_divide Mod=remainder", []ebb.DType{f32, f64, i32, i64}, "torch.%s(a, b)", within(-99, 99, side, side), positive)
	each("Pow Atan2", wide, "torch.%s(a, b)", positive, x)
	each("Scale=mul AddScalar=add", numbers, "torch.%s(a, 3)", x, 3)
	add("PowScalar", wide, "a ** 1.7", positive, 1.7)
	add("PowScalar cube", wide, "a ** 3", x, 3)
	add("Clamp", numbers, "a.clamp(-1, 2)", x, -1, 2)
	each("Neg Abs", numbers, "torch.%s(a)", x)
	each("Square Sign Floor Ceil Round Trunc Expm1 Sin Cos Tan Erf IsNaN IsInf IsFinite", wide, "torch.%s(a)", x)
	each("Exp Tanh Sigmoid Relu", floats, "torch.%s(a)", x)
	each("Log Sqrt Rsqrt", floats, "torch.%s(a)", positive)
	each("Log1p Reciprocal", wide, "torch.%s(a)", positive)
	each("Gelu Silu", floats, "F.%s(a)", x)
	each("HardSwish Softplus", wide, "F.%s(a)", x)
	add("GeluTanh", wide, "F.gelu(a, approximate='tanh')", x)
	each("LeakyRelu=leaky_relu Elu", wide, "F.%s(a, 0.5)", x, 0.5)

	each("Equal=eq NotEqual=ne Less=lt LessEqual=le Greater=gt GreaterEqual=ge", []ebb.DType{f32, f64, i32, i64}, "torch.%s(a, b)", x, x)
	each("EqualScalar=eq NotEqualScalar=ne LessScalar=lt LessEqualScalar=le GreaterScalar=gt GreaterEqualScalar=ge", indices, "torch.%s(a, 1)", x, 1)
	each("And=bitwise_and Or=bitwise_or Xor=bitwise_xor", bools, "torch.%s(a, b)", mask, mask)
	each("And=bitwise_and Or=bitwise_or Xor=bitwise_xor", []ebb.DType{u8, i32, i64}, "torch.%s(a, b)", positive, positive)
	add("Not", bools, "~a", mask)
	add("Not", []ebb.DType{i64}, "~a", x)
	add("Where", numbers, "torch.where(a, b, c)", mask, x, x)
	add("MaskedFill", floats, "a.masked_fill(b, -9)", x, mask, -9)

	for _, other := range []ebb.DType{f64, f16, bf16, i32, i64, u8, ebb.Int8, ebb.Bool} {
		add("Cast to-float32", []ebb.DType{other}, "a.float()", within(0, choose(other == ebb.Bool, 2.0, 100), side, side), f32)
		add(fmt.Sprint("Cast to-", other), single, fmt.Sprintf("a.to(torch.%v)", other), positive, other)
	}
	add("Cast to-int64", []ebb.DType{f64, i32, ebb.Bool}, "a.long()", within(0, 2, side, side), i64)
	add("Cast to-int32", []ebb.DType{i64}, "a.int()", x, i32)
	add("Cast to-float64", []ebb.DType{i64}, "a.double()", x, f64)
	add("Cast to-bool", []ebb.DType{i64}, "a.bool()", x, ebb.Bool)

	for _, over := range []struct {
		name, dim string
		axes      []any
	}{{"rows", "1", []any{1}}, {"columns", "0", []any{0}}, {"all", "", nil}} {
		reduce := func(names string, types []ebb.DType, torch string, args ...any) {
			for name := range strings.FieldsSeq(names) {
				operation, function, renamed := strings.Cut(name, "=")
				each(operation+"/"+over.name+choose(renamed, "="+function, ""), types, torch, slices.Concat(args, over.axes)...)
			}
		}
		call := "torch.%s(a, " + over.dim + ")"
		reduce("Sum Max=amax", numbers, call, x)
		reduce("Mean", floats, call, positive)
		reduce("Min=amin ArgMax ArgMin", wide, call, x)
		reduce("Prod", wide, call, within(0.99, 1.01, side, side))
		reduce("Var Std", wide, call, x, 1)
		reduce("Norm=vector_norm", wide, "torch.linalg.%s(a, 2, "+over.dim+")", x)
		reduce("LogSumExp", wide, "torch.%s(a, "+choose(over.dim == "", "(0, 1)", over.dim)+")", x)
		reduce("Sum", bools, call, mask)
		reduce("Any", bools, call, within(0, 1, side, side)) // all false, so that no side can stop early
		reduce("All", bools, call, within(1, 2, side, side))
		if over.axes == nil {
			continue
		}
		reduce("Softmax LogSoftmax=log_softmax", floats, call, x)
		reduce("CumSum", []ebb.DType{f32, f64, i64}, call, x)
		reduce("Flip", single, "torch.%s(a, ["+over.dim+"])", x)
		axis, name := over.axes[0], " "+over.name
		add("Sort"+name, indices, "a.sort(dim="+over.dim+", stable=True)[0]", within(-1e4, 1e4, 256, 256), axis, ebb.Ascending)
		add("Take"+name, single, "a.index_select("+over.dim+", b)", x, axis, below(side, side))
		add("Gather"+name, indices, "a.gather("+over.dim+", b)", x, axis, below(side, side, side))
		add("Scatter"+name, single, "a.scatter("+over.dim+", b, c)", x, axis, below(side, side, side), x)
		add("ScatterAdd"+name, single, "a.scatter_add("+over.dim+", b, c)", x, axis, below(side, side, side), x)
		each("Concat/"+over.name+"=cat Stack/"+over.name, single, "torch.%s([a, b], "+over.dim+")", axis, x, x)
		add("Roll"+name, single, "a.roll(5, "+over.dim+")", x, axis, 5)
		add("Repeat"+name, single, "a.repeat_interleave(2, "+over.dim+")", x, axis, 2)
	}
	add("ArgSort", single, "a.argsort(stable=True)", noise(1<<16), 0, ebb.Ascending)
	add("TopK", wide, "a.topk(10)[0]", noise(8, 1<<15), 1, 10)
	add("Unique", indices, "a.unique(return_inverse=True, return_counts=True)[0]", within(0, 1000, 1<<16))
	add("UniqueAlong", []ebb.DType{i64}, "a.unique(dim=0, return_inverse=True, return_counts=True)[0]", noise(4096, 3), 0)
	add("NonZero", bools, "a.nonzero()", mask)
	add("MaskedSelect", single, "a.masked_select(b)", x, mask)
	add("Compress", single, "a[b]", x, 0, operand{row.Shape, 0, 2, mask.Type})
	add("OneHot", []ebb.DType{i64}, "F.one_hot(a, 512)", dt, below(side, side), side)

	each("Zeros Ones", indices, "torch.%s(512, 512, dtype=dt)", dt, side, side)
	add("Full", floats, "torch.full((512, 512), 3, dtype=dt)", dt, 3, side, side)
	each("ZerosLike=zeros_like OnesLike=ones_like Clone", single, "torch.%s(a)", x)
	add("FullLike", single, "torch.full_like(a, 3)", x, 3)
	add("Fill", single, "a.fill_(3)", x, 3)
	add("Assign", single, "a.copy_(b)", x, x)
	add("Arange", indices, "torch.arange(1 << 18, dtype=dt)", dt, 0, 1<<18, 1)
	add("Linspace", single, "torch.linspace(0, 1, 1 << 18)", dt, 0, 1, 1<<18)
	add("Eye", single, "torch.eye(512)", dt, side)
	add("Contiguous transposed", []ebb.DType{f32, f64, bf16, u8}, "a.T.contiguous()", transposed(positive))
	add("Tile", single, "a.tile(1, 2)", x, 1, 2)
	add("Pad", single, "F.pad(a, (3, 3))", x, 1, 3, 3, 0)
	add("PadWith", single, "F.pad(a, (3, 3), 'reflect')", x, 1, 3, 3, ebb.Reflect)
	each("Triu Tril", single, "torch.%s(a)", x, 0)

	add("Uniform", wide, "torch.rand(512, 512, dtype=dt)", random, dt, 0, 1, side, side)
	add("Normal", wide, "torch.randn(512, 512, dtype=dt)", random, dt, 0, 1, side, side)
	add("RandInt", []ebb.DType{i64}, "torch.randint(1000, (512, 512))", random, dt, 0, 1000, side, side)
	add("Bernoulli", bools, "torch.empty(512, 512, dtype=dt).bernoulli_(0.5)", random, 0.5, side, side)
	add("Permutation", []ebb.DType{i64}, "torch.randperm(1 << 17)", random, 1<<17)
	add("Categorical", single, "torch.multinomial(a.softmax(1), 1)", random, noise(2048, 128))

	add("MatMul", wide, "a @ b", x, x)
	add("Einsum", single, "torch.einsum('bik,bjk->bij', a, b)", "bik,bjk->bij", noise(16, 128, 128), noise(16, 128, 128))
	add("LayerNorm", floats, "F.layer_norm(a, [512], b, c)", x, row, row, 1e-5)
	add("RMSNorm", floats, "F.rms_norm(a, [512], b, 1e-5)", x, row, 1e-5)
	add("GroupNorm", single, "F.group_norm(a, 4, b, c)", images, 4, noise(16), noise(16), 1e-5)
	add("InstanceNorm", single, "F.instance_norm(a, weight=b, bias=c)", images, noise(16), noise(16), 1e-5)
	add("Rotary", single, "torch.cat([a[..., :32] * b - a[..., 32:] * c, a[..., 32:] * b + a[..., :32] * c], -1)",
		noise(8, side, 64), noise(side, 32), noise(side, 32), ebb.RotaryOptions{})
	heads := within(-1, 1, 1, 8, 256, 64)
	add("Attention", single, "F.scaled_dot_product_attention(a, b, c, is_causal=True)", heads, heads, heads, ebb.AttentionOptions{Causal: true})
	add("Conv2D", single, "F.conv2d(a, b, c, padding=1)", images, noise(16, 16, 3, 3), noise(16), ebb.ConvOptions{Padding: [2]int{1, 1}})
	add("Conv2D depthwise", single, "F.conv2d(a, b, c, padding=3, groups=16)", images, noise(16, 1, 7, 7), noise(16),
		ebb.ConvOptions{Padding: [2]int{3, 3}, Groups: 16})
	sounds := noise(4, 32, 2048)
	add("Conv", single, "F.conv1d(a, b, c)", sounds, noise(32, 32, 5), noise(32), ebb.ConvNDOptions{})
	add("ConvTranspose", single, "F.conv_transpose2d(a, b, c, 2)", images, noise(16, 8, 2, 2), noise(8), ebb.ConvTransposeOptions{Stride: []int{2, 2}})
	each("MaxPool2D=max AvgPool2D=avg", single, "F.%s_pool2d(a, 2)", images, ebb.PoolOptions{Size: [2]int{2, 2}})
	each("MaxPool=max AvgPool=avg", single, "F.%s_pool1d(a, 2)", sounds, ebb.PoolNDOptions{Size: []int{2}})

	add("resample.Interpolate nearest", single, "F.interpolate(a, (96, 96))", images, resample.Options{Size: []int{96, 96}, Mode: resample.Nearest})
	add("resample.Interpolate linear", single, "F.interpolate(a, (96, 96), mode='bilinear')", images, resample.Options{Size: []int{96, 96}, Mode: resample.Linear})
	add("resample.AdaptiveAvgPool", single, "F.adaptive_avg_pool2d(a, 7)", images, 7, 7)
	add("resample.GridSample", single, "F.grid_sample(a, b, align_corners=False)", images, within(-1, 1, 4, 64, 64, 2), resample.GridOptions{Mode: resample.Linear})
	add("resample.AffineGrid", single, "F.affine_grid(a, [8, 1, 128, 128], False)", noise(8, 2, 3), []int{128, 128}, false)

	labels := below(side, side)
	each("nn.CrossEntropy=cross_entropy nn.NLL=nll_loss", single, "F.%s(a, b)", x, labels)
	add("nn.SmoothedCrossEntropy", single, "F.cross_entropy(a, b, label_smoothing=0.1)", x, labels, 0.1)
	each("nn.MSE=mse_loss nn.L1=l1_loss nn.BinaryCrossEntropy=binary_cross_entropy_with_logits", single, "F.%s(a, b)", x, within(0, 1, side, side))
	add("nn.Huber", single, "F.huber_loss(a, b)", x, x, 1)
	return cases
}

// transposed is an operand that ebb's side is given as a transposed view.
type transposed operand
