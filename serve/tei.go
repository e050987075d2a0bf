package serve

import (
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/models/task"
)

// These are the routes of Hugging Face's Text Embeddings Inference (TEI), whose server has one model.

func (f *failure) teiForm() any {
	kind := "Validation"
	switch {
	case f.status == http.StatusTooManyRequests:
		kind = "Overloaded"
	case f.status == http.StatusServiceUnavailable:
		kind = "Unhealthy"
	case f.status >= http.StatusInternalServerError:
		kind = "Backend"
	}
	return object{"error": f.message, "error_type": kind}
}

// receiveFor reads a request, and finds the model that the path names, or else the only one for the task.
func (x *exchange) receiveFor(kind task.Kind, into any) (*taskModel, error) {
	if err := x.receiveJSON(into); err != nil {
		return nil, err
	}
	return x.useFor(kind, x.request.PathValue("name"))
}

type teiEmbedRequest struct {
	truncation
	Inputs     raw    `json:"inputs"`
	Normalize  *bool  `json:"normalize"`
	PromptName string `json:"prompt_name"`
	Dimensions *int   `json:"dimensions"`
	Format     string `json:"encoding_format"` // from huggingface_hub
}

func teiEmbed(x *exchange) error {
	var r teiEmbedRequest
	m, err := x.receiveFor(task.Embed, &r)
	if err != nil {
		return err
	}
	return r.answer(x, m)
}

func (r *teiEmbedRequest) answer(x *exchange, m *taskModel) error {
	normalize := valueOr(r.Normalize, true)
	switch err := r.validate(); {
	case err != nil:
		return err
	case r.Format != "" && r.Format != "float":
		return invalidf("encoding_format", `"encoding_format" can only be "float" here; /v1/embeddings also has "base64"`)
	case !normalize && m.unitLength:
		return invalidf("normalize", `"normalize" cannot be false, since the model %s normalises its vectors itself`, x.slot.name)
	}
	dimensions, err := dimensionsOf(r.Dimensions, m.width)
	if err != nil {
		return err
	}
	inputs, err := m.embedInputs(x, r.Inputs, "inputs")
	if err != nil {
		return err
	}
	results, err := m.embed(x, inputs, task.EmbedOptions{PromptName: r.PromptName, Dimensions: dimensions}, r.truncation)
	if err != nil {
		return err
	}
	return x.sendResult(each(results, func(e task.Embedding) []float32 {
		if length := lengthOf(e.Vector); normalize && length > 0 {
			for i, v := range e.Vector {
				e.Vector[i] = float32(float64(v) / length)
			}
		}
		return e.Vector
	}))
}

func teiRerank(x *exchange) error {
	var r struct {
		truncation
		Query  raw  `json:"query"`
		Texts  raw  `json:"texts"`
		Logits bool `json:"raw_scores"`
		Echo   bool `json:"return_text"`
	}
	m, err := x.receiveFor(task.Rerank, &r)
	if err != nil {
		return err
	}
	if err := r.validate(); err != nil {
		return err
	}
	query, err := r.Query.asText("query")
	if err != nil {
		return err
	}
	passages, many, err := r.Texts.texts("texts")
	if err != nil {
		return err
	} else if !many {
		return invalidf("texts", `"texts" must be an array`)
	}
	ranked, err := m.rank(x, query, passages, r.truncation)
	if err != nil {
		return err
	} else if r.Logits && !ranked.hasLogits && len(passages) > 0 {
		return errNoLogits
	}
	type rank struct {
		Index int            `json:"index"`
		Text  jsontext.Value `json:"text,omitzero"`
		Score float32        `json:"score"`
	}
	return x.sendResult(each(ranked.matches, func(match task.Match) rank {
		form := rank{Index: match.Index, Score: ranked.relevance(match)}
		if r.Logits {
			form.Score = match.Logit
		}
		if r.Echo {
			form.Text = passages[match.Index].given
		}
		return form
	}))
}

func teiPredict(x *exchange) error {
	var r struct {
		truncation
		Inputs raw  `json:"inputs"`
		Logits bool `json:"raw_scores"`
	}
	m, err := x.receiveFor(task.Classify, &r)
	if err != nil {
		return err
	}
	if err := r.validate(); err != nil {
		return err
	}
	// An array of strings is one input, and a batch is an array of those.
	values, many := []raw{r.Inputs}, r.Inputs.kind() == '[' && r.Inputs.firstKind() == '['
	if many {
		if values, err = r.Inputs.list("inputs", maxTexts); err != nil {
			return err
		}
	}
	inputs, err := convert(values, func(value raw) ([]text, error) {
		texts, _, err := value.texts("inputs")
		if err == nil && (len(texts) < 1 || len(texts) > 2) {
			err = invalidf("inputs", `"inputs" must be a text, a pair ["a", "b"], or a batch such as [["a"], ["b"], ["c", "d"]]`)
		}
		return texts, err
	})
	if err != nil {
		return err
	}
	var s scoring
	if r.Logits {
		s.Function = "none"
	}
	results, err := m.classify(x, inputs, s, r.truncation)
	if err != nil {
		return err
	}
	return sendOneOrMany(x, labelScores(results), many)
}

// sendOneOrMany answers a single input with a single result.
func sendOneOrMany[R any](x *exchange, results []R, many bool) error {
	if many {
		return x.sendResult(results)
	}
	return x.sendResult(results[0])
}
