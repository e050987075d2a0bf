package bert

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/models/weights"
)

// roBERTa, which XLM-RoBERTa is too, is BERT with positions that start after the padding token's number.
type roBERTa struct {
	bertFamily
	vocabulary int // by default
}

func (f roBERTa) read(c *config, s *jsonfile.Settings) {
	c.Vocabulary = f.vocabulary
	f.bertFamily.read(c, s)
	padding := 1
	if s.Take("pad_token_id", &padding); s.IsNull("pad_token_id") || padding < 0 || padding > c.Positions-2 {
		s.Failf("pad_token_id must be from 0 to %d, since positions are counted from it", c.Positions-2)
	}
	c.firstPosition = padding + 1
}

func (roBERTa) prefix() string { return "roberta." }

func (roBERTa) head(n *headNetwork, c *config, w weights.Source) {
	n.takeHead(c, w, "classifier.dense", ebb.Scope.Tanh, "classifier.out_proj")
}
