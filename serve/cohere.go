package serve

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/models/task"
)

// A rerankRequest is what the clients of Cohere, in either version, and of Jina send.
type rerankRequest struct {
	Model     string `json:"model"`
	Query     raw    `json:"query"`
	Documents raw    `json:"documents"`
	Top       *int   `json:"top_n"`
	Echo      *bool  `json:"return_documents"`
	Truncate  *bool  `json:"truncation"`
	Priority  *int   `json:"priority"` // changes no result
	// These are taken only with values that change nothing.
	Fields    raw  `json:"rank_fields"`
	MaxChunks *int `json:"max_chunks_per_doc"`
	MaxTokens *int `json:"max_tokens_per_doc"`
}

type rerankResult struct {
	Index     int     `json:"index"`
	Score     float32 `json:"relevance_score"`
	Document  any     `json:"document,omitzero"`
	Truncated bool    `json:"truncated,omitzero"`
}

func (r *rerankRequest) check(m *taskModel) error {
	limit := m.tokenLimit()
	switch {
	case valueOr(r.Top, 1) < 1:
		return invalidf("top_n", `"top_n" is %d, and must be at least 1`, *r.Top)
	case valueOr(r.MaxChunks, 1) != 1:
		return invalidf("max_chunks_per_doc", `"max_chunks_per_doc" can only be 1: the model reads the start of each document, so split long ones`)
	case valueOr(r.MaxTokens, limit) < limit:
		return invalidf("max_tokens_per_doc", `"max_tokens_per_doc" is %d, and cannot be less than the %d tokens that the model reads`, *r.MaxTokens, limit)
	case r.Fields == nil:
		return nil
	}
	if fields, _, err := r.Fields.texts("rank_fields"); err != nil || !slices.Equal(each(fields, text.String), []string{"text"}) {
		return invalidf("rank_fields", `"rank_fields" can only be ["text"]`)
	}
	return nil
}

// textOfDocument reads a string, or the "text" of an object. Its other members are the client's own.
func textOfDocument(document raw) (text, error) {
	if document.kind() != '{' {
		return document.asText("documents")
	}
	var fields struct {
		Text raw `json:"text"`
	}
	if err := document.pick(&fields); err != nil || fields.Text == nil {
		return text{}, invalidf("documents", `a document that is an object must have a "text"`)
	}
	return fields.Text.asText("text")
}

// rerank returns the handler for a version of the protocol. The first echoes the documents
// unless it is told not to, since Jina's clients rely on that.
func rerank(echoes bool) func(*exchange) error {
	return func(x *exchange) error {
		var r rerankRequest
		if err := x.receiveJSON(&r); err != nil {
			return err
		}
		m, err := x.useFor(task.Rerank, r.Model)
		if err != nil {
			return err
		}
		if err := r.check(m); err != nil {
			return err
		}
		query, err := r.Query.asText("query")
		if err != nil {
			return err
		}
		documents, err := r.Documents.list("documents", maxTexts)
		if err != nil {
			return err
		}
		passages, err := convert(documents, textOfDocument)
		if err != nil {
			return err
		}
		ranked, err := m.rank(x, query, passages, truncation{Allowed: valueOr(r.Truncate, true), param: "truncation"})
		if err != nil {
			return err
		}
		results := each(ranked.matches[:min(len(passages), valueOr(r.Top, maxTexts))], func(match task.Match) rerankResult {
			result := rerankResult{Index: match.Index, Score: ranked.relevance(match), Truncated: match.Truncated}
			if document := documents[match.Index]; valueOr(r.Echo, echoes) {
				if result.Document = jsontext.Value(document); document.kind() != '{' {
					result.Document = object{"text": jsontext.Value(document)}
				}
			}
			return result
		})
		return x.sendResult(ranked.cohereForm(x.slot.name, results))
	}
}

func (r ranking) cohereForm(model string, results []rerankResult) object {
	var tokens, cut int
	for _, match := range r.matches {
		if tokens += match.Tokens; match.Truncated {
			cut++
		}
	}
	meta := object{"tokens": object{"input_tokens": tokens}}
	if cut > 0 {
		meta["warnings"] = []string{fmt.Sprintf("%d of the documents were cut to the tokens that the model reads", cut)}
	}
	return object{"id": rand.Text(), "model": model, "results": results, "meta": meta, "usage": object{"total_tokens": tokens}}
}

// cohereForm has the message where Cohere's clients look for it, and where Jina's do.
func (f *failure) cohereForm() any { return object{"message": f.message, "detail": f.message} }
