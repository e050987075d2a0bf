package serve

import "slices"

// maxTexts is the most inputs in a request, as in OpenAI's own service.
const maxTexts = 2048

// A text is still part of its body, so that only those that a model is working on are copied.
type text struct {
	given  []byte
	quoted bool // whether it is a JSON string
}

// asText checks that r is a string within the limit.
func (r raw) asText(param string) (text, error) {
	switch {
	case r == nil:
		return text{}, invalidf(param, "%q is missing", param)
	case r.kind() != '"':
		return text{}, invalidf(param, "%q must hold strings", param)
	case len(r)-len(`""`) > maxTextBytes:
		return text{}, errLongText
	}
	return text{r, true}, nil
}

func (t text) String() string {
	if !t.quoted {
		return string(t.given)
	}
	token, _ := raw(t.given).decoder().ReadToken() // readJSON has checked the syntax
	return token.String()
}

// oneOrMany returns the elements of an array, or a value that is no array.
func (r raw) oneOrMany(param string) (values []raw, many bool, err error) {
	if r.kind() != '[' {
		return []raw{r}, false, nil
	}
	values, err = r.list(param, maxTexts)
	return values, true, err
}

// texts reads a string, or an array of strings.
func (r raw) texts(param string) (texts []text, many bool, err error) {
	values, many, err := r.oneOrMany(param)
	if err != nil {
		return nil, false, err
	}
	texts, err = convert(values, func(r raw) (text, error) { return r.asText(param) })
	return texts, many, err
}

func convert[From, To any](values []From, f func(From) (To, error)) (converted []To, err error) {
	converted = slices.Grow([]To{}, len(values))
	for _, value := range values {
		next, err := f(value)
		if err != nil {
			return nil, err
		}
		converted = append(converted, next)
	}
	return converted, nil
}

func each[From, To any](values []From, f func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = f(value)
	}
	return converted
}

func costsOf(texts []text) []cost {
	return each(texts, func(t text) cost { return textCost(len(t.given)) })
}

func stringsAt(texts []text, places []int) []string {
	return each(places, func(i int) string { return texts[i].String() })
}
