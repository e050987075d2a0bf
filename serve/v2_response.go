package serve

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/ebbml/ebb/internal/files/array"
)

// An output is an array of strings or a dense one of numbers, to be sent as JSON or as binary data.
type output struct {
	array.Array
	binary bool
}

func (x *exchange) sendOutputs(r *inferRequest, outputs []output) error {
	var binaryBytes int64
	for _, out := range outputs {
		if out.binary {
			binaryBytes += out.byteSize()
		} else if out.Type != array.String && !datatypes[nameOf(out.Type)].fitsJSON(out.Tensor) {
			return failf(http.StatusUnprocessableEntity, "the output %q has NaN or infinite values, which JSON cannot hold; ask for it as binary data", out.Name)
		}
	}
	if !slices.ContainsFunc(outputs, func(out output) bool { return out.binary }) {
		x.start(http.StatusOK, "application/json")
		return x.writeOutputsJSON(x, r, outputs)
	}

	var length byteCounter
	if err := x.writeOutputsJSON(&length, r, outputs); err != nil {
		return err
	}
	x.response.Header().Set(jsonLengthHeader, strconv.FormatInt(int64(length), 10))
	x.response.Header().Set("Content-Length", strconv.FormatInt(int64(length)+binaryBytes, 10))
	x.start(http.StatusOK, "application/octet-stream")
	err := x.writeOutputsJSON(x, r, outputs)
	for _, out := range outputs {
		switch {
		case err != nil || !out.binary:
		case out.Type == array.String:
			err = writeStringsBinary(x, out.Strings)
		default:
			err = out.WriteNumbers(x)
		}
	}
	return err
}

func (out output) byteSize() int64 {
	if out.Type != array.String {
		return int64(out.Tensor.Len()) * int64(out.Type.Element().Size)
	}
	var size byteCounter
	_ = writeStringsBinary(&size, out.Strings)
	return int64(size)
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

func (x *exchange) writeOutputsJSON(to io.Writer, r *inferRequest, outputs []output) error {
	w := bufio.NewWriterSize(to, 8<<10)
	// begin writes an object but for its end, so that more members can follow.
	begin := func(members object, more string) error {
		text, err := json.Marshal(members, marshalling)
		if err == nil {
			_, err = fmt.Fprintf(w, "%s,%s", bytes.TrimSuffix(text, []byte("}")), more)
		}
		return err
	}
	if err := begin(object{"model_name": x.slot.name, "model_version": onlyVersion, "id": r.ID}, `"outputs":[`); err != nil {
		return err
	}
	for i, out := range outputs {
		name := nameOf(out.Type)
		if i > 0 {
			fmt.Fprint(w, ",")
		}
		members := object{"name": out.Name, "datatype": name, "shape": out.Shape}
		var err error
		if out.binary {
			err = begin(members, fmt.Sprintf(`"parameters":{"binary_data_size":%d}}`, out.byteSize()))
		} else if err = begin(members, `"data":[`); err == nil {
			if name == bytesType {
				err = writeStringsJSON(w, out.Strings)
			} else {
				err = datatypes[name].write(w, out.Tensor)
			}
			fmt.Fprint(w, "]}")
		}
		if err != nil {
			return err
		}
	}
	fmt.Fprint(w, "]}")
	return w.Flush()
}
