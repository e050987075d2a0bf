package modelconfig

import (
	"context"
	"slices"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/jsonfile"
)

const (
	maxEndTokens = 64
	// libraryMaxLength is transformers' own default, which old releases wrote into every file.
	libraryMaxLength = 20
)

// Generation is what a model's files say about generating text.
type Generation struct {
	EndTokens []int
	Settings  generate.Settings
}

// ReadGeneration reads generation_config.json. As in transformers, only a model that has
// none takes the same keys from config, where endToken is the architecture's default, or -1.
func ReadGeneration(ctx context.Context, repo *hub.Repo, config *jsonfile.Settings, vocabulary, endToken int) (Generation, error) {
	var g Generation
	s := jsonfile.Folder{FS: repo.FS(ctx)}.IfCached("generation_config.json")
	if s.Exists() || s.Err() != nil {
		g.read(s, vocabulary)
		return g, s.Finish()
	}
	if !config.IsNull("eos_token_id") && endToken >= 0 {
		g.EndTokens = []int{endToken}
	}
	g.read(config, vocabulary)
	return g, config.Err()
}

func (g *Generation) read(s *jsonfile.Settings, vocabulary int) {
	c := &g.Settings
	if s.Take("eos_token_id", (*List[int])(&g.EndTokens)); len(g.EndTokens) > maxEndTokens {
		s.Failf("eos_token_id lists %d tokens, and the limit is %d", len(g.EndTokens), maxEndTokens)
	}
	c.Search = readSearch(s)
	s.Take("max_new_tokens", &c.MaxTokens)
	if s.Take("max_length", &c.MaxLength); c.MaxLength == libraryMaxLength {
		c.MaxLength = 0
	}
	if s.Take("min_length", &c.MinLength); s.Take("min_new_tokens", &c.MinTokens) {
		c.MinLength = 0
	}
	s.Take("repetition_penalty", &c.RepetitionPenalty)
	s.Take("no_repeat_ngram_size", &c.NoRepeatNGram)
	if s.Take("stop_strings", (*List[string])(&c.Stop)); len(c.Stop) > 0 {
		// transformers would finish each beam at its own stop string.
		if _, beams := c.Search.(generate.Beam); beams {
			s.Unsupportedf("stop_strings is set with num_beams")
		}
	}
	s.Only("early_stopping", "true", "false")
	s.Take("early_stopping", &c.EarlyStopping)

	// transformers never lets bad_words_ids ban an end token by itself.
	s.Take("bad_words_ids", &c.Banned)
	c.Banned = slices.DeleteFunc(c.Banned, func(run []int) bool { return len(run) == 1 && slices.Contains(g.EndTokens, run[0]) })
	var suppressed []int
	s.Take("suppress_tokens", &suppressed)
	c.Banned = slices.AppendSeq(c.Banned, slices.Chunk(suppressed, 1))
	s.Take("begin_suppress_tokens", &c.BannedFirst)

	for key, neutral := range neutralValues {
		s.Only(key, neutral)
	}
	s.Refuse(`max_time top_h sequence_bias watermarking_config forced_bos_token_id forced_eos_token_id
		exponential_decay_length_penalty dola_layers constraints force_words_ids assistant_ensemble_weight`)
	// These describe the file, or choose how Python computes or returns the same tokens.
	s.Ignore(`transformers_version _from_model_config _commit_hash bos_token_id pad_token_id decoder_start_token_id
		use_cache cache_config max_cache_len compile_config disable_compile prefill_chunk_size low_memory continuous_batching_config
		output_attentions output_hidden_states output_scores output_logits return_dict_in_generate return_legacy_cache
		remove_invalid_values use_mtp is_assistant speculation_type prompt_lookup_num_tokens max_matching_ngram_size
		num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold assistant_early_exit
		assistant_lookbehind target_lookbehind`)
	s.Only("cache_implementation", `"dynamic"`, `"static"`, `"offloaded"`, `"offloaded_static"`)
	if err := c.Validate(vocabulary); err != nil {
		s.Failf("%v", err)
	}
}

// neutralValues has settings that are not followed, with the value that turns each off.
var neutralValues = map[string]string{
	"typical_p": "1", "epsilon_cutoff": "0", "eta_cutoff": "0", "guidance_scale": "1",
	"encoder_repetition_penalty": "1", "encoder_no_repeat_ngram_size": "0", "num_return_sequences": "1",
	"num_beam_groups": "1", "diversity_penalty": "0", "renormalize_logits": "false", "token_healing": "false",
	"force_bos_token_to_be_generated": "false",
}

// readSearch chooses a search as transformers does. It returns nil for greedy search.
func readSearch(s *jsonfile.Settings) generate.Search {
	c := struct {
		Sample        bool    `json:"do_sample"`
		Temperature   float64 `json:"temperature"`
		TopK          int     `json:"top_k"`
		TopP          float64 `json:"top_p"`
		MinP          float64 `json:"min_p"`
		Beams         int     `json:"num_beams"`
		LengthPenalty float64 `json:"length_penalty"`
		PenaltyAlpha  float64 `json:"penalty_alpha"`
	}{Temperature: 1, TopK: 50, TopP: 1, Beams: 1, LengthPenalty: 1}
	switch s.Decode(&c); {
	case c.Sample && c.Beams != 1:
		s.Unsupportedf("do_sample is set with num_beams of %d", c.Beams)
	case c.Sample && c.TopP == 0:
		return generate.Sample{Temperature: c.Temperature, TopK: 1} // which Sample would take for no limit
	case c.Sample:
		return generate.Sample{Temperature: c.Temperature, TopK: c.TopK, TopP: c.TopP, MinP: c.MinP}
	case c.Beams != 1:
		return generate.Beam{Beams: c.Beams, LengthPenalty: c.LengthPenalty}
	case c.PenaltyAlpha > 0 && c.TopK > 1:
		return generate.Contrastive{TopK: c.TopK, PenaltyAlpha: c.PenaltyAlpha}
	}
	return nil
}
