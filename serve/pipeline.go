package serve

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/models/task"
)

// These are the routes of Hugging Face's inference task specifications, which call a task a pipeline.

// A pipelineRequest is JSON, or the bytes of an image.
type pipelineRequest struct {
	Inputs     raw `json:"inputs"`
	Parameters raw `json:"parameters"`
	Options    raw `json:"options"` // older clients' hints for the hosted service, which change no result
	image      []byte
}

var pipelines = map[task.Kind]func(*exchange, *taskModel, *pipelineRequest) error{
	task.Classify:         classifyTexts,
	task.ClassifyZeroShot: classifyZeroShot,
	task.FindEntities:     findEntities,
	task.Answer:           answerQuestions,
	task.ClassifyImages:   classifyImages,
	task.EmbedImages:      embedImages,
}

func runPipeline(x *exchange) error {
	if err := x.find(x.request.PathValue("name")); err != nil {
		return err
	}
	if err := x.receive(maxJSONBytes, tooMuchJSON); err != nil {
		return err
	}
	body, err := x.readBytes(x.body.size)
	if err != nil {
		return err
	}
	x.use()
	m, ok := x.model.backend.(*taskModel)
	if !ok {
		return x.wrongModel("Hugging Face's tasks")
	}
	kind, err := x.choosePipeline(m, body)
	if err != nil {
		return err
	}
	var r pipelineRequest
	switch {
	case kind == task.Embed:
		var r teiEmbedRequest
		if err := parseJSON(body, &r); err != nil {
			return err
		}
		return r.answer(x, m)
	case (kind == task.ClassifyImages || kind == task.EmbedImages) && !isJSONObject(body):
		r.image = body
	default:
		if err := parseJSON(body, &r); err != nil {
			return err
		}
	}
	return pipelines[kind](x, m, &r)
}

// isJSONObject tells JSON from an image by its first byte, since clients often leave out or
// mistake the Content-Type. No image format starts with a brace.
func isJSONObject(body []byte) bool { return raw(bytes.TrimPrefix(body, byteOrderMark)).kind() == '{' }

// choosePipeline returns the task that the path names, or else the one that the model does.
func (x *exchange) choosePipeline(m *taskModel, body []byte) (task.Kind, error) {
	offered := slices.DeleteFunc(slices.Clone(capabilities), func(c capability) bool { return c.pipeline == "" })
	if name := x.request.PathValue("task"); name != "" {
		i := slices.IndexFunc(offered, func(c capability) bool { return c.pipeline == name })
		if i < 0 {
			names := each(offered, func(c capability) string { return c.pipeline })
			return "", failf(http.StatusNotFound, "there is no task %.80q; the tasks are %s", name, strings.Join(names, ", "))
		} else if !m.does(offered[i].kind) {
			return "", x.wrongModel(string(offered[i].kind))
		}
		return offered[i].kind, nil
	}
	if hasCandidateLabels(body) {
		if !m.does(task.ClassifyZeroShot) {
			return "", x.wrongModel(string(task.ClassifyZeroShot))
		}
		return task.ClassifyZeroShot, nil
	}
	// A classifier's second task is run only on request.
	offered = slices.DeleteFunc(offered, func(c capability) bool {
		return !m.does(c.kind) || c.kind == task.ClassifyZeroShot && m.does(task.Classify) || c.kind == task.EmbedImages && m.does(task.ClassifyImages)
	})
	switch len(offered) {
	case 0:
		return "", x.wrongModel("Hugging Face's tasks")
	case 1:
		return offered[0].kind, nil
	}
	paths := each(offered, func(c capability) string { return pipelinePath(x.slot.name, c.pipeline) })
	return "", invalidf("", "the model %s has several tasks; use one of %s", x.slot.name, strings.Join(paths, ", "))
}

func hasCandidateLabels(body []byte) bool {
	var r struct {
		Parameters struct {
			Labels raw `json:"candidate_labels"`
		} `json:"parameters"`
	}
	body = bytes.TrimPrefix(body, byteOrderMark)
	return isJSONObject(body) && usualNesting.check(body) == nil && raw(body).pick(&r) == nil && r.Parameters.Labels != nil
}

// parameters decodes the request's parameters into a struct, which names all that is supported.
func (r *pipelineRequest) parameters(into any) error {
	if r.Parameters == nil {
		return nil
	} else if r.Parameters.kind() != '{' {
		return invalidf("parameters", `"parameters" must be an object`)
	}
	return parseJSON(r.Parameters, into)
}

func classifyTexts(x *exchange, m *taskModel, r *pipelineRequest) error {
	var p struct {
		scoring
		Truncate *bool `json:"truncation"`
	}
	if err := r.parameters(&p); err != nil {
		return err
	}
	if err := p.validate(); err != nil {
		return err
	}
	texts, _, err := r.Inputs.texts("inputs")
	if err != nil {
		return err
	}
	cut := truncation{Allowed: valueOr(p.Truncate, true), param: "truncation"}
	results, err := m.classify(x, each(texts, func(t text) []text { return []text{t} }), p.scoring, cut)
	if err != nil {
		return err
	}
	x.noteTruncated(results)
	return x.sendResult(labelScores(results)) // in a list even for one text, as the clients expect
}

// noteTruncated counts the texts that were cut in a header, since the protocol has no place for that.
func (x *exchange) noteTruncated(results []task.Classification) {
	cut := 0
	for _, c := range results {
		if c.Truncated {
			cut++
		}
	}
	if cut > 0 {
		x.response.Header().Set("Ebb-Truncated", strconv.Itoa(cut))
	}
}

const (
	maxLabels = 1024
	// maxLabelBytes limits each label, and the template.
	maxLabelBytes = 4 << 10
)

func classifyZeroShot(x *exchange, m *taskModel, r *pipelineRequest) error {
	var p struct {
		Labels     raw  `json:"candidate_labels"`
		Template   raw  `json:"hypothesis_template"`
		MultiLabel bool `json:"multi_label"`
	}
	if err := r.parameters(&p); err != nil {
		return err
	}
	labels, many, err := p.Labels.texts("candidate_labels")
	switch {
	case err != nil:
		return err
	case !many || len(labels) == 0 || len(labels) > maxLabels:
		return invalidf("candidate_labels", `"candidate_labels" must be an array of 1 to %d strings`, maxLabels)
	case len(p.Template) > maxLabelBytes || slices.ContainsFunc(labels, func(t text) bool { return len(t.given) > maxLabelBytes }):
		return failf(http.StatusRequestEntityTooLarge, "a label or the template has more than %d bytes, which is the limit", maxLabelBytes)
	}
	opts := task.ZeroShotOptions{MultiLabel: p.MultiLabel}
	if p.Template != nil {
		if opts.Template, err = p.Template.text("hypothesis_template"); err != nil {
			return err
		} else if !strings.Contains(opts.Template, "{}") {
			return invalidf("hypothesis_template", `"hypothesis_template" must have {} where the label goes`)
		}
	}
	texts, many, err := r.Inputs.texts("inputs")
	if err != nil {
		return err
	}
	results, err := m.classifyAs(x, texts, labels, opts)
	if err != nil {
		return err
	}
	x.noteTruncated(results)
	return sendOneOrMany(x, labelScores(results), many)
}
