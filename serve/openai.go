package serve

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/models/task"
)

func (v *version) openAIForm() object {
	return object{"id": v.slot.name, "object": "model", "created": v.loaded.Unix(), "owned_by": "ebb"}
}

func listModels(x *exchange) error {
	var models []object
	for _, v := range x.server.versions() {
		models = append(models, v.openAIForm())
	}
	return x.sendJSON(http.StatusOK, object{"object": "list", "data": models})
}

func showModel(x *exchange) error {
	if err := x.find(x.request.PathValue("name")); err != nil {
		return err
	}
	x.use()
	return x.sendJSON(http.StatusOK, x.model.openAIForm())
}

// splitInputs returns the texts of a parameter that is a text or an array of them,
// where a text is a string or an array of token ids.
func splitInputs(r raw, param string, limit int) ([]raw, error) {
	switch {
	case r.kind() == '"' || r.kind() == '[' && r.firstKind() == '0':
		return []raw{r}, nil
	case r.kind() != '[' || r.firstKind() == ']':
		return nil, invalidf(param, "%q must be a string, an array of token ids, or an array of either that is not empty", param)
	}
	return r.list(param, limit)
}

type embeddingsRequest struct {
	Model      string `json:"model"`
	Input      raw    `json:"input"`
	Format     string `json:"encoding_format"`
	Dimensions *int   `json:"dimensions"`
	User       string `json:"user"` // changes no result
	// These are not OpenAI's. Other services name a prompt in one of these two ways.
	InputType  string `json:"input_type"`
	PromptName string `json:"prompt_name"`
}

var inputTypes = map[string]string{"query": task.Query, "document": task.Document, "passage": task.Document}

func (r *embeddingsRequest) options(m *taskModel) (opts task.EmbedOptions, err error) {
	switch {
	case r.Format != "" && r.Format != "float" && r.Format != "base64":
		return opts, invalidf("encoding_format", `"encoding_format" is %.40q, and must be "float" or "base64"`, r.Format)
	case r.InputType != "" && inputTypes[r.InputType] == "":
		return opts, invalidf("input_type", `"input_type" is %.40q, and must be "query", "document" or "passage"`, r.InputType)
	case r.InputType != "" && r.PromptName != "":
		return opts, invalidf("input_type", `"input_type" and "prompt_name" both choose a prompt; give one of them`)
	}
	opts.PromptName = cmp.Or(r.PromptName, inputTypes[r.InputType])
	opts.Dimensions, err = dimensionsOf(r.Dimensions, m.width)
	return opts, err
}

type embeddingsResponse struct {
	Object string          `json:"object"`
	Data   []embeddingItem `json:"data"`
	Model  string          `json:"model"`
	Usage  object          `json:"usage"`
}

type embeddingItem struct {
	Object    string `json:"object"`
	Index     int    `json:"index"`
	Embedding any    `json:"embedding"`
	Truncated bool   `json:"truncated,omitzero"`
}

// A packedVector is written as the base64 of its little-endian bytes.
type packedVector []float32

func (v packedVector) MarshalJSONTo(enc *jsontext.Encoder) error {
	packed := make([]byte, 0, 4*len(v))
	for _, value := range v {
		packed = binary.LittleEndian.AppendUint32(packed, math.Float32bits(value))
	}
	return json.MarshalEncode(enc, packed)
}

func createEmbeddings(x *exchange) error {
	var request embeddingsRequest
	if err := x.receiveJSON(&request); err != nil {
		return err
	}
	m, err := x.useNamed(task.Embed, request.Model)
	if err != nil {
		return err
	}
	opts, err := request.options(m)
	if err != nil {
		return err
	}
	inputs, err := m.embedInputs(x, request.Input, "input")
	if err != nil {
		return err
	}
	results, err := m.embed(x, inputs, opts, cutFreely)
	if err != nil {
		return err
	}

	items, tokens := make([]embeddingItem, len(inputs)), 0
	for i, e := range results {
		if items[i] = (embeddingItem{"embedding", i, e.Vector, e.Truncated}); request.Format == "base64" {
			items[i].Embedding = packedVector(e.Vector)
		}
		tokens += e.Tokens
	}
	return x.sendResult(embeddingsResponse{"list", items, request.Model, object{"prompt_tokens": tokens, "total_tokens": tokens}})
}
