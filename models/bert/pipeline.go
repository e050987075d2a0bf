package bert

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/models/task"
)

// A pipeline is what the files of sentence-transformers put around the encoder.
type pipeline struct {
	prompts   map[string]string
	prompt    string // goes before every text, or query
	lowercase bool
	maxTokens *float64 // in place of the tokenizer's limit

	// For an embedder.
	lengths         map[string]*int // in place of maxTokens, for queries and documents
	poolsPrompt     bool
	normalizeTokens bool
	modes           []poolingMode
	dense           []*dense
	normalize       bool
	maxWidth        int

	// For a reranker.
	activation string
}

func newPipeline() *pipeline {
	return &pipeline{prompts: map[string]string{task.Query: "", task.Document: ""}, maxWidth: math.MaxInt, poolsPrompt: true}
}

// A transformerTask is what the Transformer module is set up to do.
type transformerTask struct{ name, modelOutput, moduleOutput string }

var (
	embedding = transformerTask{"feature-extraction", "last_hidden_state", tokenStates}
	scoring   = transformerTask{"sequence-classification", "logits", "scores"}
)

// The names under which modules pass on their results.
const tokenStates, textVector = "token_embeddings", "sentence_embedding"

func loadEmbedderPipeline(ctx context.Context, repo *hub.Repo, c *config) (*pipeline, error) {
	p, folder := newPipeline(), jsonfile.Folder{FS: repo.FS(ctx)}
	modules, s, kind, err := readModules(folder)
	switch {
	case err != nil:
		return nil, err
	case (modules == nil || kind == "CrossEncoder") && c.head() == sequenceHead:
		return nil, unsupported("the architecture %q is for reranking or classifying, not for embeddings", c.architecture())
	case modules == nil:
		p.modes = readPooling(s)
		return p, refuseChatTemplate(folder)
	case kind != "SentenceTransformer":
		s.Unsupportedf(`model_type is %.80q, not "SentenceTransformer"`, kind)
	}
	p.readPrompt(s)
	if s.Take("truncate_dim", &p.maxWidth); p.maxWidth < 1 {
		s.Failf("truncate_dim is %d, and must be at least 1", p.maxWidth)
	}
	s.Ignore("similarity_fn_name") // the caller compares the vectors
	if err := s.Finish(); err != nil {
		return nil, err
	}

	for i, m := range modules {
		settings := path.Join(m.path, "config.json")
		switch class := m.class(); {
		case i == 0 && class == "Transformer":
			err = p.readTransformer(folder, m, embedding)
		case i > 0 && class == "Pooling" && p.modes == nil:
			err = p.readPoolingModule(folder.Required(settings))
		case class == "Dense" && p.modes != nil && len(p.dense) < maxDense:
			err = p.readDense(folder.Required(settings), m, c)
		case i > 0 && class == "Normalize":
			err = p.readNormalize(folder.IfCached(settings))
		case i > 0 && class == "Dropout": // which acts only in training
		default:
			err = unsupported("modules.json: module %d is %.80q, and the modules must be Transformer, Pooling and perhaps Dense and Normalize", i, m.kind)
		}
		if err != nil {
			return nil, err
		}
	}
	if p.modes == nil {
		return nil, unsupported("modules.json has no Pooling module")
	}
	return p, nil
}

func loadRerankerPipeline(ctx context.Context, repo *hub.Repo) (*pipeline, error) {
	p, folder := newPipeline(), jsonfile.Folder{FS: repo.FS(ctx)}
	modules, s, kind, err := readModules(folder)
	switch {
	case err != nil:
		return nil, err
	case kind != "CrossEncoder": // then Python's CrossEncoder reads none of these files either
		return p, refuseChatTemplate(folder)
	case len(modules) != 1 || modules[0].class() != "Transformer":
		return nil, unsupported("modules.json has %d modules, and a reranker is one Transformer", len(modules))
	}
	p.readPrompt(s)
	s.Take("activation_fn", &p.activation)
	s.Ignore("keep_in_fp32_modules")
	return p, cmp.Or(s.Finish(), p.readTransformer(folder, modules[0], scoring))
}

// A module is an entry of modules.json.
type module struct{ path, kind string }

// class returns the name of a class of sentence-transformers, without the package,
// which changes from one release to another. It returns "" for any other class.
func (m module) class() string {
	if !strings.HasPrefix(m.kind, "sentence_transformers.") {
		return ""
	}
	return m.kind[strings.LastIndex(m.kind, ".")+1:]
}

// readModules returns modules.json, and config_sentence_transformers.json with its
// model_type. A model that has no modules.json gives nil, no settings and no type.
func readModules(folder jsonfile.Folder) (modules []module, s *jsonfile.Settings, kind string, err error) {
	// The tokenizer makes do without this file, but most BERTs need it.
	if err := folder.Optional("tokenizer_config.json").Err(); err != nil {
		return nil, nil, "", err
	}
	file, err := modelfile.Find(folder.FS, "modules.json")
	if modelfile.IsAbsent(err) {
		return nil, jsonfile.NewSettings("", nil), "", nil
	} else if err != nil {
		return nil, nil, "", err
	}
	var entries []map[string]json.RawMessage
	if err := jsonfile.Read(file, jsonfile.MaxSettingsBytes, &entries); err != nil {
		return nil, nil, "", err
	}
	modules = make([]module, len(entries))
	for i, values := range entries {
		entry := jsonfile.NewSettings(file.String(), values)
		entry.Take("path", &modules[i].path)
		entry.Take("type", &modules[i].kind)
		entry.Ignore("idx name kwargs") // kwargs names arguments that a call may pass on
		if err := entry.Finish(); err != nil {
			return nil, nil, "", err
		}
	}
	s, kind = folder.Optional("config_sentence_transformers.json"), "SentenceTransformer"
	s.Take("model_type", &kind)
	s.Ignore("__version__ requirements")
	return modules, s, kind, s.Err()
}

// refuseChatTemplate is for a model with no modules.json, whose texts Python would put
// through such a template.
func refuseChatTemplate(folder jsonfile.Folder) error {
	s := folder.Optional("tokenizer_config.json")
	s.Refuse("chat_template")
	return cmp.Or(s.Err(), folder.Refuse("chat_template.jinja", "a chat template"))
}

func (p *pipeline) readPrompt(s *jsonfile.Settings) {
	var name string
	s.Take("prompts", &p.prompts)
	if s.Take("default_prompt_name", &name) && name != "" {
		var known bool
		if p.prompt, known = p.prompts[name]; !known {
			s.Failf("default_prompt_name is %.80q, which prompts lacks", name)
		}
	}
	// Models such as E5 have another name for the prompt of documents.
	p.prompts[task.Document] = cmp.Or(p.prompts[task.Document], p.prompts["passage"], p.prompts["corpus"])
}

// olderTransformerFiles have the settings of a model whose sentence_bert_config.json is
// missing or empty.
var olderTransformerFiles = []string{"roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"}

func (p *pipeline) readTransformer(folder jsonfile.Folder, m module, t transformerTask) error {
	if path.Clean(m.path) != "." {
		return unsupported("modules.json: the Transformer is in the subfolder %.80q", m.path)
	}
	s := folder.Optional("sentence_bert_config.json")
	for _, name := range olderTransformerFiles {
		if s.Err() == nil && len(s.Keys()) == 0 {
			s = folder.IfCached("sentence_" + name + "_config.json")
		}
	}
	if t != embedding && !s.Has("transformer_task") {
		s.Unsupportedf("transformer_task is not set to %q", t.name)
	}
	s.Only("transformer_task", fmt.Sprintf("%q", t.name))
	s.Only("modality_config", fmt.Sprintf(`{"text": {"method": "forward", "method_output_name": %q}}`, t.modelOutput))
	s.Only("module_output_name", fmt.Sprintf("%q", t.moduleOutput))
	s.Take("do_lower_case", &p.lowercase)
	s.Refuse("query_expansion tokenizer_name_or_path")
	s.Ignore("unpad_inputs backend cache_dir") // these choose how Python computes
	p.lengths = map[string]*int{}
	for _, name := range []string{task.Query, task.Document} {
		var length int
		if s.Take(name+"_length", &length) {
			if p.lengths[name] = &length; length < leastTokens {
				s.Failf("%s_length is %d, and must be at least %d", name, length, leastTokens)
			}
		}
	}

	// Each of these limits overrides those before it.
	s.Take("max_seq_length", &p.maxTokens)
	for _, key := range []string{"processor_kwargs", "tokenizer_args"} {
		arguments := s.Object(key)
		arguments.Take("model_max_length", &p.maxTokens)
		arguments.Ignore("trust_remote_code")
	}
	processing := s.Object("processing_kwargs")
	processing.Ignore("audio image video chat_template")
	for _, key := range []string{"text", "common"} {
		arguments := processing.Object(key)
		if arguments.Take("max_length", &p.maxTokens) {
			clear(p.lengths)
		}
		arguments.Only("truncation", "true", `"longest_first"`)
		arguments.Only("add_special_tokens", "true")
		arguments.Only("padding_side", `"right"`)
		arguments.Ignore("padding pad_to_multiple_of return_tensors") // padding is masked
	}
	for _, key := range []string{"model_kwargs", "model_args", "config_kwargs", "config_args"} {
		s.Object(key).Ignore("trust_remote_code dtype torch_dtype")
	}
	return s.Finish()
}

func (p *pipeline) readPoolingModule(s *jsonfile.Settings) error {
	p.modes = readPooling(s)
	s.Take("include_prompt", &p.poolsPrompt)
	s.Ignore("embedding_dimension word_embedding_dimension")
	return s.Finish()
}

func (p *pipeline) readNormalize(s *jsonfile.Settings) error {
	input := textVector
	s.Only("module_input_name", fmt.Sprintf("%q", textVector), fmt.Sprintf("%q", tokenStates))
	s.Take("module_input_name", &input)
	s.Only("module_output_name", fmt.Sprintf("%q", input))
	// Before pooling there is no vector yet, and after it the tokens' states are not used.
	if pooled := p.modes != nil; pooled && input == textVector {
		p.normalize = true
	} else if !pooled && input == tokenStates {
		p.normalizeTokens = true
	}
	return s.Finish()
}
