package serve

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// jsonLengthHeader says where the JSON of a body ends, and its binary tensors begin.
const jsonLengthHeader = "Inference-Header-Content-Length"

type inferRequest struct {
	ID         string `json:"id"`
	Parameters struct {
		Binary bool       `json:"binary_data_output"`
		Others parameters `json:",embed"` //nolint:staticcheck // it knows only the tags of encoding/json
	} `json:"parameters"`
	Inputs  []*inferInput `json:"inputs"`
	Outputs []struct {
		Name       string `json:"name"`
		Parameters struct {
			Binary *bool      `json:"binary_data"`
			Others parameters `json:",embed"` //nolint:staticcheck // it knows only the tags of encoding/json
		} `json:"parameters"`
	} `json:"outputs"`
	// KServe's client repeats the name that is in the path.
	Model string `json:"model_name"`

	binaryBytes int64
	wanted      []wantedOutput
}

type inferInput struct {
	Name       string `json:"name"`
	Datatype   string `json:"datatype"`
	Shape      raw    `json:"shape"`
	Data       raw    `json:"data"`
	Parameters struct {
		BinaryBytes *int64     `json:"binary_data_size"`
		Others      parameters `json:",embed"` //nolint:staticcheck // it knows only the tags of encoding/json
	} `json:"parameters"`

	bare    bool // it is the whole body, so a text has no length before it
	place   int  // among the model's inputs
	shape   []int
	len     int64
	offset  int64    // in the binary data
	strings []string // once they are read
}

type wantedOutput struct {
	place  int
	binary bool
}

// parameters are those that the server has no use for. The protocol lets a client send any.
type parameters map[string]raw

// check refuses those of Triton's that ask for something that the server does not do.
func (p parameters) check() error {
	for _, name := range []string{"classification", "sequence_id", "sequence_start", "sequence_end", "priority", "timeout", "shared_memory_region"} {
		if !slices.Contains([]string{"", "0", "false", `""`}, string(p[name])) {
			return unsupported("parameters/" + name)
		}
	}
	return nil
}

// receiveInferBody returns the size of the body's JSON, which is 0 for a bare request.
func (x *exchange) receiveInferBody() (size int64, err error) {
	header := x.request.Header.Get(jsonLengthHeader)
	if header == "" {
		err := x.receive(maxJSONBytes, tooMuchJSON)
		return x.body.size, err
	}
	wrong := invalidf("", "%s is %.40q, and must be the length of the JSON that starts the body", jsonLengthHeader, header)
	if size, err = strconv.ParseInt(header, 10, 64); err != nil || size < 0 {
		return 0, wrong
	} else if size > maxJSONBytes {
		return 0, tooMuchJSON(size)
	}
	// What follows the JSON is tensors, which must fit in the budget, or texts.
	err = x.receive(size+max(x.budget, maxJSONBytes), func(total int64) error { return tooLarge("needs "+mem.FormatBytes(total-size), x.budget) })
	if err == nil && size > x.body.size {
		err = wrong
	}
	return size, err
}

// readInferRequest receives a request, decodes its JSON, and checks all that does not
// depend on the model.
func (x *exchange) readInferRequest() (r *inferRequest, err error) {
	size, err := x.receiveInferBody()
	if err != nil {
		return nil, err
	}
	x.use()
	total, header := x.body.size, x.request.Header.Get(jsonLengthHeader)
	if size == 0 && header != "" {
		return x.bareRequest()
	}
	r = new(inferRequest)
	if err := x.readJSON(size, r); err != nil {
		return nil, err
	}
	if r.Model != "" && r.Model != x.slot.name {
		return nil, invalidf("", `"model_name" is %.80q, and the path names %s`, r.Model, x.slot.name)
	}
	err = r.Parameters.Others.check()
	for i := 0; err == nil && i < len(r.Outputs); i++ {
		err = r.Outputs[i].Parameters.Others.check()
	}
	if err != nil {
		return nil, err
	}
	for i, in := range r.Inputs {
		if in == nil {
			return nil, invalidf("", "input %d is null", i)
		}
		if err := in.check(); err != nil {
			return nil, in.explain(err)
		}
		if in.binary() && header == "" {
			return nil, in.explain(invalidf("", "it has binary data, and the header %s is missing", jsonLengthHeader))
		}
		in.offset = r.binaryBytes
		if r.binaryBytes += valueOr(in.Parameters.BinaryBytes, 0); r.binaryBytes < 0 {
			return nil, invalidf("", "the sizes of the binary data overflow")
		}
	}
	if r.binaryBytes != total-size {
		return nil, invalidf("", "the inputs have %d bytes of binary data, and the body has %d after its JSON", r.binaryBytes, total-size)
	}
	return r, nil
}

func (in *inferInput) binary() bool { return in.Parameters.BinaryBytes != nil }

// explain names the input in an error that is the client's.
func (in *inferInput) explain(err error) error {
	if f, ok := errors.AsType[*failure](err); ok {
		return failf(f.status, "input %.80q: %s", in.Name, f.message)
	}
	return err
}

func (in *inferInput) check() (err error) {
	if err := in.Parameters.Others.check(); err != nil {
		return err
	}
	if in.shape, err = in.Shape.counts("shape", op.MaxRank); err != nil {
		return err
	}
	if in.len, err = tensorfile.Len(in.shape); err != nil {
		return invalidf("", "the size of the shape %v overflows", in.shape)
	}
	t, known := datatypes[in.Datatype]
	switch bytes := valueOr(in.Parameters.BinaryBytes, 0); {
	case !known && in.Datatype != bytesType:
		return invalidf("", "the datatype %.40q is not one of %s", in.Datatype, datatypeNames())
	case in.binary() == (in.Data != nil):
		return invalidf("", `it needs either "data" or the parameter "binary_data_size"`)
	case bytes < 0:
		return invalidf("", `"binary_data_size" is negative`)
	case in.binary() && known && bytes != in.len*int64(t.Element().Size):
		return invalidf("", `the shape %v takes %d bytes of %s, and "binary_data_size" is %d`, in.shape, in.len*int64(t.Element().Size), in.Datatype, bytes)
	case in.binary():
		return nil
	}
	return in.eachValue(func(raw) error { return nil })
}

// match finds the request's inputs and outputs in a model's signature.
func (r *inferRequest) match(s signature) error {
	given := make([]bool, len(s.inputs))
	for _, in := range r.Inputs {
		if in.place = placeOf(s.inputs, in.Name); in.place < 0 {
			return invalidf("", "there is no input %.80q; the inputs are %s", in.Name, names(s.inputs))
		}
		switch spec := s.inputs[in.place]; {
		case given[in.place]:
			return invalidf("", "the input %q is given twice", in.Name)
		case in.Datatype != spec.datatype:
			return invalidf("", "the input %q is %s, and must be %s", in.Name, in.Datatype, spec.datatype)
		case spec.shape != nil && !slices.EqualFunc(spec.shape, in.shape, func(want, got int) bool { return want < 0 || want == got }):
			return invalidf("", "the input %q has the shape %v, and must have %v", in.Name, in.shape, spec.shape)
		}
		given[in.place] = true
	}
	for i, spec := range s.inputs {
		if !given[i] && !spec.optional {
			return invalidf("", "the input %q is missing", spec.name)
		}
	}
	for _, out := range r.Outputs {
		place := placeOf(s.outputs, out.Name)
		if place < 0 {
			return invalidf("", "there is no output %.80q; the outputs are %s", out.Name, names(s.outputs))
		}
		if slices.ContainsFunc(r.wanted, func(w wantedOutput) bool { return w.place == place }) {
			return invalidf("", "the output %q is asked for twice", out.Name)
		}
		r.wanted = append(r.wanted, wantedOutput{place, valueOr(out.Parameters.Binary, r.Parameters.Binary)})
	}
	if len(r.Outputs) == 0 {
		for place := range s.outputs {
			r.wanted = append(r.wanted, wantedOutput{place, r.Parameters.Binary})
		}
	}
	return nil
}

func placeOf(specs []tensorSpec, name string) int {
	return slices.IndexFunc(specs, func(spec tensorSpec) bool { return spec.name == name })
}

func names(specs []tensorSpec) string {
	var quoted []string
	for _, spec := range specs {
		quoted = append(quoted, strconv.Quote(spec.name))
	}
	return strings.Join(quoted, ", ")
}
