package serve

import (
	"slices"

	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// bareRequest describes what Triton calls a raw binary request. It has no JSON: the body is
// the model's one input, whose shape follows from its length, and every output is binary.
func (x *exchange) bareRequest() (*inferRequest, error) {
	const what = "a body with no JSON, as " + jsonLengthHeader + ": 0 declares,"
	specs, size := x.model.describe().inputs, x.body.size
	if len(specs) != 1 {
		return nil, invalidf("", "%s is one input, and the model takes %d", what, len(specs))
	}
	in := &inferInput{Name: specs[0].name, Datatype: specs[0].datatype, bare: true, shape: []int{1}, len: 1}
	if in.Datatype != bytesType {
		if err := in.deduceShape(specs[0].shape, size); err != nil {
			return nil, in.explain(err)
		}
	}
	r := &inferRequest{Inputs: []*inferInput{in}, binaryBytes: size}
	in.Parameters.BinaryBytes, r.Parameters.Binary = &size, true
	return r, nil
}

func (in *inferInput) deduceShape(declared []int, bytes int64) error {
	if declared == nil {
		declared = []int{-1} // as the metadata shows it
	}
	in.shape = slices.Clone(declared)
	free := slices.Index(declared, -1)
	if free >= 0 {
		in.shape[free] = 1
	}
	if slices.Contains(in.shape, -1) {
		return invalidf("", "more than one size varies in %v, so the request needs JSON that gives the shape", declared)
	}
	width := int64(datatypes[in.Datatype].Element().Size)
	n, err := tensorfile.Len(in.shape)
	if free >= 0 && n > 0 {
		in.shape[free] = int(bytes / width / n)
		n *= int64(in.shape[free])
	}
	if in.len = n; err != nil || n*width != bytes {
		return invalidf("", "%d bytes are not %s of the shape %v", bytes, in.Datatype, declared)
	}
	return nil
}
