package serve

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/ebbml/ebb/generate"
)

const (
	maxChoices   = 128 // for all the prompts of a request
	maxStops     = 16
	maxStopBytes = 1024
	maxBiases    = 1024
	// Sampling at less than this is greedy search in all but name.
	leastTemperature = 1e-6
)

// samplingFields are the fields of a request that say how tokens are chosen. top_k, min_p and
// repetition_penalty are not OpenAI's, but other servers have them under those names.
type samplingFields struct {
	N                 *int               `json:"n"`
	Temperature       *float64           `json:"temperature"`
	TopP              *float64           `json:"top_p"`
	TopK              *int               `json:"top_k"`
	MinP              *float64           `json:"min_p"`
	Seed              *int64             `json:"seed"`
	Stop              raw                `json:"stop"`
	FrequencyPenalty  float64            `json:"frequency_penalty"`
	PresencePenalty   float64            `json:"presence_penalty"`
	RepetitionPenalty *float64           `json:"repetition_penalty"`
	LogitBias         map[string]float64 `json:"logit_bias"`
}

// request checks the fields, and returns what all the choices share.
func (f *samplingFields) request() (r generate.Request, err error) {
	for _, field := range []struct {
		name             string
		value, low, high float64
	}{
		{"n", float64(valueOr(f.N, 1)), 1, maxChoices},
		{"temperature", valueOr(f.Temperature, 1), 0, 2},
		{"top_p", valueOr(f.TopP, 1), 0, 1},
		{"top_k", float64(valueOr(f.TopK, 0)), -1, math.MaxInt32},
		{"min_p", valueOr(f.MinP, 0), 0, 1},
		{"frequency_penalty", f.FrequencyPenalty, -2, 2},
		{"presence_penalty", f.PresencePenalty, -2, 2},
		{"repetition_penalty", valueOr(f.RepetitionPenalty, 1), 0.01, 100},
	} {
		if field.value < field.low || field.value > field.high {
			return r, invalidf(field.name, `%q is %.10g, and must be from %.10g to %.10g`, field.name, field.value, field.low, field.high)
		}
	}
	r = generate.Request{
		FrequencyPenalty: f.FrequencyPenalty, PresencePenalty: f.PresencePenalty, RepetitionPenalty: valueOr(f.RepetitionPenalty, 0),
	}
	if r.Bias, err = f.biases(); err != nil {
		return r, err
	}
	r.Stop, err = f.stops()
	return r, err
}

// withDefaults takes the fields that are missing from a model's own search, if that samples.
func (f samplingFields) withDefaults(search generate.Search) *samplingFields {
	if own, ok := search.(generate.Sample); ok {
		f.Temperature, f.TopP = cmp.Or(f.Temperature, &own.Temperature), cmp.Or(f.TopP, new(cmp.Or(own.TopP, 1)))
		f.TopK, f.MinP = cmp.Or(f.TopK, &own.TopK), cmp.Or(f.MinP, &own.MinP)
	}
	return &f
}

// search returns that of one choice, counted from 0.
func (f *samplingFields) search(choice int) generate.Search {
	temperature, topP := valueOr(f.Temperature, 1), valueOr(f.TopP, 1)
	if temperature < leastTemperature || topP == 0 {
		return generate.Greedy{}
	}
	seed := uint64(valueOr(f.Seed, rand.Int64())) ^ uint64(choice)<<32
	return generate.Sample{Temperature: temperature, TopK: max(valueOr(f.TopK, 0), 0), TopP: topP, MinP: valueOr(f.MinP, 0), Seed: seed}
}

func (f *samplingFields) biases() (map[int]float64, error) {
	if len(f.LogitBias) > maxBiases {
		return nil, invalidf("logit_bias", `"logit_bias" has %d tokens, and the limit is %d`, len(f.LogitBias), maxBiases)
	}
	biases := map[int]float64{}
	for key, bias := range f.LogitBias {
		id, err := strconv.Atoi(key)
		if err != nil || math.Abs(bias) > 100 {
			return nil, invalidf("logit_bias", `"logit_bias" gives %.40q a bias of %v, and must give token ids biases from -100 to 100`, key, bias)
		}
		biases[id] = bias
	}
	return biases, nil
}

func (f *samplingFields) stops() (stops []string, err error) {
	if f.Stop == nil {
		return nil, nil
	}
	given := []raw{f.Stop}
	if f.Stop.kind() == '[' {
		if given, err = f.Stop.list("stop", maxStops); err != nil {
			return nil, err
		}
	}
	for _, each := range given {
		stop, err := each.text("stop")
		if err != nil {
			return nil, err
		}
		if len(stop) > maxStopBytes {
			return nil, invalidf("stop", `a string in "stop" has %d bytes, and the limit is %d`, len(stop), maxStopBytes)
		}
		if stop != "" { // some clients send that for no stop
			stops = append(stops, stop)
		}
	}
	return stops, nil
}
