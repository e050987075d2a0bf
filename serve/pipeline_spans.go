package serve

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb/models/task"
)

// A characterCounter converts offsets in bytes to the offsets in characters that Python uses.
// It goes on from the last offset, so those of a text in order take one pass.
type characterCounter struct {
	text              string
	bytes, characters int
}

func (c *characterCounter) at(offset int) int {
	if offset >= c.bytes {
		c.characters += utf8.RuneCountInString(c.text[c.bytes:offset])
	} else {
		c.characters -= utf8.RuneCountInString(c.text[offset:c.bytes])
	}
	c.bytes = offset
	return c.characters
}

// convert checks a span, and gives it offsets in characters, and a text that keeps no more than itself.
func (c *characterCounter) convert(s *task.Span) (bytes int, err error) {
	if err := checkSpan(*s, c.text); err != nil {
		return 0, err
	}
	s.Text, s.Start, s.End = strings.Clone(s.Text), c.at(s.Start), c.at(s.End)
	const spanBytes = 112 // a span with its label, and its form in the response
	return spanBytes + len(s.Text), nil
}

// aggregation is Hugging Face's name for the way that task.EntityFinder groups tokens.
const aggregation = "first"

func findEntities(x *exchange, m *taskModel, r *pipelineRequest) error {
	var p struct {
		Aggregation string `json:"aggregation_strategy"`
		Ignore      raw    `json:"ignore_labels"`
	}
	if err := r.parameters(&p); err != nil {
		return err
	}
	if p.Aggregation != "" && p.Aggregation != aggregation {
		return invalidf("aggregation_strategy", `"aggregation_strategy" can only be %q`, aggregation)
	}
	ignored := map[string]bool{}
	if p.Ignore != nil {
		labels, _, err := p.Ignore.texts("ignore_labels")
		if err != nil {
			return err
		}
		for _, label := range labels {
			if len(label.given) <= maxLabelBytes {
				ignored[label.String()] = true
			}
		}
		if !ignored["O"] {
			return invalidf("ignore_labels", `"ignore_labels" must include "O", since the text between entities is never listed`)
		}
	}
	texts, many, err := r.Inputs.texts("inputs")
	if err != nil {
		return err
	}
	results, err := plan[[]task.Entity]{
		kind:  task.FindEntities,
		costs: costsOf(texts),
		run: func(ctx context.Context, places []int) ([][]task.Entity, error) {
			return m.value.(task.EntityFinder).FindEntities(ctx, stringsAt(texts, places))
		},
		accept: func(i int, entities *[]task.Entity) (total int, _ error) {
			*entities = slices.DeleteFunc(slices.Clone(*entities), func(e task.Entity) bool { return ignored[e.Label] })
			counter := characterCounter{text: texts[i].String()}
			for k := range *entities {
				bytes, err := counter.convert(&(*entities)[k].Span)
				if total += bytes; err != nil {
					return 0, err
				}
			}
			return total, nil
		},
	}.execute(x, m)
	if err != nil {
		return err
	}
	type entity struct {
		Label string  `json:"entity_group"`
		Score float32 `json:"score"`
		Word  string  `json:"word"`
		Start int     `json:"start"`
		End   int     `json:"end"`
	}
	return sendOneOrMany(x, each(results, func(entities []task.Entity) []entity {
		return each(entities, func(e task.Entity) entity { return entity{e.Label, e.Score, e.Text, e.Start, e.End} })
	}), many)
}

// readQuestion returns the question and its passage.
func readQuestion(r raw) ([]text, error) {
	var q struct {
		Question raw `json:"question"`
		Context  raw `json:"context"`
	}
	if r.kind() != '{' {
		return nil, invalidf("inputs", `"inputs" must be an object with a "question" and a "context", or an array of those`)
	} else if err := parseJSON(r, &q); err != nil {
		return nil, err
	}
	question, err := q.Question.asText("question")
	if err != nil {
		return nil, err
	}
	passage, err := q.Context.asText("context")
	return []text{question, passage}, err
}

func answerQuestions(x *exchange, m *taskModel, r *pipelineRequest) error {
	// These are taken only with the values that change nothing.
	var p struct {
		Top        *int  `json:"top_k"`
		Impossible bool  `json:"handle_impossible_answer"`
		Words      *bool `json:"align_to_words"`
	}
	switch err := r.parameters(&p); {
	case err != nil:
		return err
	case valueOr(p.Top, 1) != 1:
		return invalidf("top_k", `"top_k" can only be 1`)
	case p.Impossible:
		return invalidf("handle_impossible_answer", `"handle_impossible_answer" can only be false`)
	case !valueOr(p.Words, true):
		return invalidf("align_to_words", `"align_to_words" can only be true`)
	}
	values, many, err := r.Inputs.oneOrMany("inputs")
	if err != nil {
		return err
	}
	questions, err := convert(values, readQuestion)
	if err != nil {
		return err
	}
	results, err := plan[task.Span]{
		kind:  task.Answer,
		costs: each(questions, jointCost),
		run: func(ctx context.Context, places []int) ([]task.Span, error) {
			return m.value.(task.Answerer).Answer(ctx, each(places, func(i int) task.Question {
				return task.Question{Text: questions[i][0].String(), Passage: questions[i][1].String()}
			}))
		},
		accept: func(i int, s *task.Span) (int, error) {
			return (&characterCounter{text: questions[i][1].String()}).convert(s)
		},
	}.execute(x, m)
	if err != nil {
		return err
	}
	return sendOneOrMany(x, each(results, func(s task.Span) object {
		return object{"answer": s.Text, "score": s.Score, "start": s.Start, "end": s.End}
	}), many)
}
