package modelconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/models/internal/pretrained"
)

// suffixes has the end of the class's name for each of peft's tasks that has a head.
var suffixes = map[string]string{"SEQ_CLS": "ForSequenceClassification", "TOKEN_CLS": "ForTokenClassification", "QUESTION_ANS": "ForQuestionAnswering"}

// openAdapted reads the config.json of an adapter's model. That is usually the base model's, which
// knows nothing of a head that the adapter brings.
func openAdapted(ctx context.Context, repo *hub.Repo, adapter *peft.Settings) (*jsonfile.Settings, error) {
	base, err := repo.Base(ctx)
	if err != nil {
		return nil, err
	}
	// Only a GGUF file's own settings say how its weights are laid out.
	if name, _ := base.GGUF(ctx); name != "" {
		return jsonfile.Folder{FS: base.FS(ctx)}.Required("config.json"), nil
	}
	s, suffix := jsonfile.Folder{FS: repo.FS(ctx)}.Required("config.json"), suffixes[adapter.Task]
	if _, head, ok := strings.Cut(adapter.Class, "For"); ok && adapter.Task == "" && strings.HasSuffix(head, "Classification") {
		suffix = "For" + head
	}
	if suffix == "" || s.Err() != nil {
		return s, nil
	}
	f, err := peft.Open(ctx, repo)
	if f == nil {
		return s, err
	}
	defer f.Close()
	var modelType string
	s.Take("model_type", &modelType)
	config := s.Raw()
	config["architectures"], _ = json.Marshal([]string{pretrained.ClassOf(modelType, suffix)}) // it cannot fail
	if count := f.Labels(); count > 0 && count != ReadLabels(s).Count {
		config = pretrained.Relabel(config, nil)
		delete(config, "id2label")
		delete(config, "label2id")
		config["num_labels"] = json.RawMessage(strconv.Itoa(count))
	}
	return jsonfile.NewSettings(fmt.Sprint("config.json, with the head in ", peft.ConfigName), config), s.Err()
}

// RefuseAdapter is for a network that another engine runs, to which no adapter can be added.
func RefuseAdapter(ctx context.Context, repo *hub.Repo) error {
	return jsonfile.Folder{FS: repo.FS(ctx)}.Refuse(peft.ConfigName, "an adapter, which must be merged into the weights before they are exported")
}
