package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ebbml/ebb/chat/internal/sandbox"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
)

// ErrNoTemplate is the error for a model that was not made to chat.
var ErrNoTemplate = errors.New("the model has no chat template, so it can only continue a text; choose an instruction-tuned model")

// templateFiles is what a model's files say about chats.
type templateFiles struct {
	// source is the template, and toolSource the one named tool_use, if there is one.
	source, toolSource string
	// tokens has variables such as bos_token.
	tokens   map[string]string
	controls []string // chat_control_tokens
}

func readTemplateFiles(fsys fs.FS) (*templateFiles, error) {
	folder := jsonfile.Folder{FS: fsys}
	config := folder.IfCached("tokenizer_config.json")
	sources, err := readSources(fsys, config)
	if err != nil {
		return nil, err
	}
	f := &templateFiles{source: sources["default"], toolSource: sources["tool_use"], tokens: map[string]string{}}
	config.Take("chat_control_tokens", &f.controls)
	f.readTokens(config)
	if !config.Has("added_tokens_decoder") {
		older := folder.IfCached("special_tokens_map.json")
		f.readTokens(older)
		err = older.Err()
	}
	switch err = cmp.Or(config.Err(), err); {
	case err != nil:
		return nil, err
	case len(sources) == 0:
		return nil, ErrNoTemplate
	case sources["default"] == "":
		return nil, fmt.Errorf("the model has no default chat template, only %q", slices.Sorted(maps.Keys(sources)))
	}
	_, _, err = f.parse(nil) // so that a fault shows before any weights are downloaded
	return f, err
}

func (f *templateFiles) parse(controls []string) (plain, withTools *sandbox.Template, err error) {
	if plain, err = sandbox.Parse(f.source, controls); err != nil {
		return nil, nil, fmt.Errorf("the chat template: %w", err)
	}
	if f.toolSource == "" {
		return plain, plain, nil
	}
	if withTools, err = sandbox.Parse(f.toolSource, controls); err != nil {
		return nil, nil, fmt.Errorf("the chat template named tool_use: %w", err)
	}
	return plain, withTools, nil
}

// readSources returns the templates by name. As in transformers, any files replace all of the config's.
func readSources(fsys fs.FS, config *jsonfile.Settings) (map[string]string, error) {
	sources := map[string]string{}
	for name, path := range map[string]string{"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"} {
		file, err := modelfile.Find(fsys, path)
		if modelfile.MayBeAbsent(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		text, err := jsonfile.ReadText(file, sandbox.MaxSourceBytes)
		if err != nil {
			return nil, err
		}
		sources[name] = string(text)
	}
	var one string
	var named []struct{ Name, Template string }
	switch raw := config.Raw()["chat_template"]; {
	case len(sources) > 0 || raw == nil:
	case raw[0] == '{':
		config.Take("chat_template", &sources)
	case raw[0] == '[':
		config.Take("chat_template", &named)
	case config.Take("chat_template", &one) && one != "":
		sources["default"] = one
	}
	for _, each := range named {
		sources[each.Name] = each.Template
	}
	return sources, nil
}

func (f *templateFiles) readTokens(s *jsonfile.Settings) {
	values := s.Raw()
	if s.IsObject("extra_special_tokens") {
		s.Take("extra_special_tokens", &values)
	}
	for key, raw := range values {
		var token struct{ Content string }
		if strings.HasSuffix(key, "_token") && (json.Unmarshal(raw, &token.Content) == nil || json.Unmarshal(raw, &token) == nil) && token.Content != "" {
			f.tokens[key] = token.Content
		}
	}
}

func (f *templateFiles) mentions(text string) bool {
	return strings.Contains(f.source, text) || strings.Contains(f.toolSource, text)
}

// looksLikeMark tells an added token such as <tool_call> from a word or a run of spaces.
var looksLikeMark = regexp.MustCompile(`(?s).[^\pL\pN\s_]|[^\pL\pN\s_].`).MatchString

// isControl reports whether the template uses an added token as a mark, though it may not be special.
func (f *templateFiles) isControl(token string) bool {
	return slices.Contains(f.controls, token) || looksLikeMark(token) && f.mentions(token)
}
