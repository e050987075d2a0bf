package serve

import (
	"net/http"
	"strings"

	"github.com/ebbml/ebb/models/task"
)

// useFor is find and use for a route that needs a model for one task. With no name, it takes
// the only model that does the task.
func (x *exchange) useFor(kind task.Kind, name string) (*taskModel, error) {
	return x.useWhere(string(kind), name, func(m *taskModel) bool { return m.does(kind) })
}

func (x *exchange) useWhere(need, name string, suits func(*taskModel) bool) (m *taskModel, err error) {
	if name == "" {
		if name, err = x.onlyModel(need, suits); err != nil {
			return nil, err
		}
	}
	if err := x.find(name); err != nil {
		return nil, err
	}
	x.use()
	m, ok := x.model.backend.(*taskModel)
	if !ok || !suits(m) {
		return nil, x.wrongModel(need)
	}
	return m, nil
}

// wrongModel says what the request's model is for.
func (x *exchange) wrongModel(need string) error {
	return invalidf("model", "the model %s is not for %s; it is for %s", x.slot.name, need, x.model.purpose(x.slot.name))
}

func (x *exchange) onlyModel(need string, suits func(*taskModel) bool) (string, error) {
	var names, others []string
	for _, v := range x.server.versions() {
		if m, ok := v.backend.(*taskModel); ok && suits(m) {
			names = append(names, v.slot.name)
		} else {
			others = append(others, "; "+v.slot.name+" is for "+v.purpose(v.slot.name))
		}
	}
	switch {
	case len(names) == 1:
		return names[0], nil
	case len(names) == 0:
		return "", failf(http.StatusNotFound, "no model is for %s%.1000s", need, strings.Join(others, ""))
	case x.route.namesInBody:
		return "", invalidf("model", `"model" is missing, and the models for %s are %s`, need, strings.Join(names, ", "))
	}
	return "", invalidf("model", "the models for %s are %s; choose one with the path, as in /models/%s%s",
		need, strings.Join(names, ", "), names[0], x.request.URL.Path)
}

var errNoModelName = invalidf("model", `"model" is missing`)

// useNamed is useFor for the protocols in which a request must name its model.
func (x *exchange) useNamed(kind task.Kind, name string) (*taskModel, error) {
	if name == "" {
		return nil, errNoModelName
	}
	return x.useFor(kind, name)
}
