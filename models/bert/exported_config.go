package bert

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/modelconfig"
)

var (
	// These architectures count positions from the padding token's number, as RoBERTa does.
	countFromPadding = strings.Fields("roberta xlm-roberta xlm-roberta-xl roberta-prelayernorm camembert mpnet longformer data2vec-text ibert luke xmod esm")
	// In these, masked padding is known to change nothing. In others, such as MobileBERT and FNet, it does.
	maskPadding = strings.Fields("bert distilbert roberta xlm-roberta camembert mpnet modernbert albert electra deberta ernie nomic_bert")
)

// loadExportConfig reads what the tasks need to know of any architecture. The rest is in the export's graph.
func loadExportConfig(ctx context.Context, repo *hub.Repo) (*config, error) {
	if err := modelconfig.RefuseAdapter(ctx, repo); err != nil {
		return nil, err
	}
	s, modelType, err := modelconfig.Open(ctx, repo)
	if err != nil {
		return nil, err
	}
	c := &config{Vocabulary: modelconfig.MaxTableRows, Positions: 512, Width: 768, Heads: 12, masksPadding: slices.Contains(maskPadding, modelType)}
	size := func(into *int, keys string) {
		for _, key := range slices.Backward(strings.Fields(keys)) {
			s.Take(key, into)
		}
	}
	size(&c.Vocabulary, "vocab_size")
	size(&c.Width, "hidden_size dim d_model n_embd emb_dim")
	size(&c.Positions, "max_position_embeddings n_positions")
	if c.Positions == -1 { // XLNet has no limit
		c.Positions = 512
	}
	// These two only guide the estimate of memory.
	c.Inner = 4 * c.Width
	size(&c.Inner, "intermediate_size hidden_dim d_ff encoder_ffn_dim")
	size(&c.Heads, "num_attention_heads n_heads num_heads encoder_attention_heads")
	if padding := 1; slices.Contains(countFromPadding, modelType) {
		s.Take("pad_token_id", &padding)
		c.firstPosition = padding + 1
	}
	s.Take("architectures", &c.Architectures)
	c.readHead(s)
	var decoder bool
	s.Take("is_decoder", &decoder)
	s.Take("is_causal", &c.causal)
	if _, builtIn := families[modelType]; builtIn && (decoder || c.causal) {
		s.Unsupportedf("is_causal or is_decoder is set, which an export may not follow")
	} else if !builtIn && !s.Has("vocab_size") {
		s.Unsupportedf("model_type is %.80q, which is neither a text encoder with a vocab_size nor an image model", modelType)
	}
	if err := cmp.Or(
		modelconfig.CheckSize("vocab_size", modelconfig.MaxTableRows, c.Vocabulary),
		modelconfig.CheckSize("the number of positions", modelconfig.MaxTableRows, c.Positions, c.Positions-c.firstPosition),
		modelconfig.CheckSize("hidden_size or the number of heads", modelconfig.MaxWidth, c.Width, c.Heads),
		modelconfig.CheckSize("intermediate_size", modelconfig.MaxInner, c.Inner),
	); err != nil {
		s.Failf("%w", err)
	}
	return c, s.Err()
}
