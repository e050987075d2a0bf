package serve

import (
	"cmp"
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/models/task"
)

func (m *taskModel) describe() signature {
	switch {
	case m.does(task.Embed):
	case m.does(task.Generate):
		return signature{platform: "ebb_completions"}
	default:
		return signature{platform: "ebb_tasks"}
	}
	return signature{
		platform: "ebb_embeddings",
		inputs:   []tensorSpec{{"text", bytesType, []int{-1}, false}},
		outputs:  []tensorSpec{{"embedding", "FP32", []int{-1, cmp.Or(m.width, -1)}, false}, {"truncated", "BOOL", []int{-1}, false}},
	}
}

func (m *taskModel) infer(x *exchange, r *inferRequest) error {
	if !m.does(task.Embed) {
		return x.wrongModel("tensors")
	}
	s := m.describe()
	if len(r.Inputs) == 1 && len(r.Inputs[0].shape) == 2 && r.Inputs[0].shape[1] == 1 {
		s.inputs[0].shape = []int{-1, 1} // as Triton's users shape a batch of texts
	}
	if err := r.match(s); err != nil {
		return err
	}
	in := r.Inputs[0]
	texts, err := x.readTexts(in)
	if err != nil {
		return in.explain(err)
	}
	inputs, err := convert(texts, func(given []byte) (embedInput, error) {
		if in.binary() {
			return embedInput{text: text{given: given}}, nil
		}
		t, err := raw(given).asText("input")
		return embedInput{text: t}, err
	})
	if err != nil {
		return err
	}
	results, err := m.embed(x, inputs, task.EmbedOptions{}, cutFreely)
	if err != nil {
		return err
	}
	vectors, width := slices.Concat(each(results, func(e task.Embedding) []float32 { return e.Vector })...), m.width
	if len(results) > 0 {
		width = len(results[0].Vector)
	}
	scope := x.slot.requests.Child()
	defer scope.Close()
	all := []ebb.Tensor{
		ebb.Borrow(scope, vectors, len(texts), width),
		ebb.Borrow(scope, each(results, func(e task.Embedding) bool { return e.Truncated }), len(texts)),
	}
	var outputs []output
	for _, want := range r.wanted {
		outputs = append(outputs, output{array.Of(s.outputs[want.place].name, all[want.place]), want.binary})
	}
	return x.sendOutputs(r, outputs)
}

// readTexts reads the rest of a request whose one input is BYTES.
func (x *exchange) readTexts(in *inferInput) (texts [][]byte, err error) {
	if in.len > maxTexts {
		return nil, invalidf("", "there are %d texts, and the limit is %d", in.len, maxTexts)
	}
	data, err := x.readBytes(valueOr(in.Parameters.BinaryBytes, 0))
	if err != nil {
		return nil, err
	}
	if in.bare {
		return [][]byte{data}, checkText(0, data)
	}
	if in.binary() {
		return splitTexts(data, int(in.len))
	}
	err = in.eachValue(func(r raw) error {
		texts = append(texts, r)
		return nil
	})
	return texts, err
}

// splitTexts reads n texts, each after its length in 4 bytes.
func splitTexts(data []byte, n int) (texts [][]byte, err error) {
	const prefix = 4
	for i := range n {
		if len(data) < prefix || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-prefix) {
			return nil, invalidf("", "the binary data ends within text %d of %d", i, n)
		}
		text := data[prefix:][:binary.LittleEndian.Uint32(data)]
		if err := checkText(i, text); err != nil {
			return nil, err
		}
		texts, data = append(texts, text), data[prefix+len(text):]
	}
	if len(data) > 0 {
		return nil, invalidf("", "the binary data has %d bytes after its %d texts", len(data), n)
	}
	return texts, nil
}

func checkText(i int, text []byte) error {
	if len(text) > maxTextBytes {
		return errLongText
	}
	if !utf8.Valid(text) {
		return invalidf("", "text %d is not valid UTF-8", i)
	}
	return nil
}
