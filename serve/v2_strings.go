package serve

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// stringBytes is what a string takes beside its text, in a list and in a run's table of strings.
const stringBytes = 96

// readStrings returns the elements of a BYTES input. Its binary data, if it has any, is next in r.
func (x *exchange) readStrings(in *inferInput, r io.Reader) (texts []string, err error) {
	size := valueOr(in.Parameters.BinaryBytes, int64(len(in.Data)))
	if size > maxJSONBytes {
		return nil, tooMuchJSON(size)
	}
	if err := x.hold(int(size + min(in.len, maxJSONBytes)*stringBytes)); err != nil {
		return nil, err
	}
	if !in.binary() {
		err = in.eachValue(func(r raw) error {
			text, err := r.text("data")
			texts = append(texts, text)
			return err
		})
		return texts, err
	}
	data, err := x.buffer(int(size))
	if err == nil {
		_, err = io.ReadFull(r, data)
	}
	if err != nil {
		return nil, err
	} else if in.bare {
		return []string{string(data)}, checkText(0, data)
	}
	parts, err := splitTexts(data, int(in.len))
	return each(parts, func(part []byte) string { return string(part) }), err
}

func writeStringsJSON(w *bufio.Writer, texts []string) (err error) {
	var text []byte
	for i := 0; err == nil && i < len(texts); i++ {
		text, _ = jsontext.AppendQuote(text, texts[i]) // which replaces what is not UTF-8
		_, err = w.Write(text)
		text = append(text[:0], ',')
	}
	return err
}

func writeStringsBinary(to io.Writer, texts []string) error {
	w := bufio.NewWriter(to)
	for _, text := range texts {
		_, _ = w.Write(binary.LittleEndian.AppendUint32(w.AvailableBuffer(), uint32(len(text)))) // Flush has the error
		_, _ = w.WriteString(text)
	}
	return w.Flush()
}
