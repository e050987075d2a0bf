package llama

import (
	"cmp"
	"math"
	"strings"

	"github.com/ebbml/ebb/internal/files/jsonfile"
)

// rotary holds the settings of the rotary position embeddings.
type rotary struct {
	Kind   string  `json:"rope_type"`
	Base   float64 `json:"rope_theta"`
	Factor float64 `json:"factor"`
	// Trained is the context length before it was extended.
	Trained float64 `json:"original_max_position_embeddings"`

	// For Llama 3.
	Low  float64 `json:"low_freq_factor"`
	High float64 `json:"high_freq_factor"`

	// For YaRN.
	Amplitude float64 `json:"attention_factor"`
	Fast      float64 `json:"beta_fast"`
	Slow      float64 `json:"beta_slow"`
	Truncate  bool    `json:"truncate"`
}

// read takes the keys of transformers 5, and those of older releases.
func (r *rotary) read(s *jsonfile.Settings, context int) {
	*r = rotary{Kind: "default", Base: 10_000, Trained: float64(context), Truncate: true}
	s.Take("rope_theta", &r.Base)
	s.Only("partial_rotary_factor", "1")
	own := s.Object("rope_scaling")
	if s.Ignore("rope_parameters"); len(own.Keys()) == 0 {
		own = s.Object("rope_parameters")
	}
	own.Take("type", &r.Kind)
	own.Decode(r)
	own.Only("partial_rotary_factor", "1")
	own.Ignore("finetuned")
	own.RefuseUnread(strings.Join(own.Keys(), " "))
	if s.Take("original_max_position_embeddings", &r.Trained); r.Kind == "yarn" && !own.Has("factor") {
		r.Factor = float64(context) / r.Trained
	}
	switch r.Kind {
	case "default", "dynamic": // which changes nothing within the context
		r.Factor = 1
	case "linear", "yarn":
	case "llama3":
		if !(0 < r.Low && r.Low < r.High) {
			s.Failf("low_freq_factor is %v and high_freq_factor %v, and they must rise from above 0", r.Low, r.High)
		}
	default:
		s.Unsupportedf("rope_type is %.80q, not default, linear, dynamic, llama3 or yarn", r.Kind)
	}
	if !(r.Base > 1 && r.Factor > 0 && r.Trained > 0) || r.Fast < 0 || r.Slow < 0 {
		s.Failf("rope_theta must be above 1, and the factors and lengths that scale it above 0")
	}
}

// frequencies returns the angle by which each pair of a head's features turns for each position.
func (r *rotary) frequencies(width int) []float32 {
	all := make([]float32, width/2)
	for i := range all {
		frequency := math.Pow(r.Base, -2*float64(i)/float64(width))
		stretched := min(max(r.stretched(i, width, frequency), 0), 1)
		all[i] = float32(frequency * (1 - stretched + stretched/r.Factor))
	}
	return all
}

// stretched says how far a frequency is slowed by Factor, from 0 for not at all to 1 for wholly.
// Fast ones tell neighbouring tokens apart, and so are best left alone.
func (r *rotary) stretched(i, width int, frequency float64) float64 {
	switch r.Kind {
	case "llama3":
		return (r.High - r.Trained*frequency/(2*math.Pi)) / (r.High - r.Low)
	case "yarn":
		pair := func(rotations float64) float64 {
			return float64(width) * math.Log(r.Trained/(2*math.Pi*rotations)) / (2 * math.Log(r.Base))
		}
		first, last := pair(cmp.Or(r.Fast, 32)), pair(cmp.Or(r.Slow, 1))
		if r.Truncate {
			first, last = math.Floor(first), math.Ceil(last)
		}
		first, last = max(first, 0), min(last, float64(width-1))
		return (float64(i) - first) / cmp.Or(last-first, 0.001)
	}
	return 1
}

// amplitude multiplies the rotated queries and keys.
func (r *rotary) amplitude() float64 {
	if r.Kind != "yarn" {
		return 1
	}
	return cmp.Or(r.Amplitude, 1+0.1*math.Log(max(r.Factor, 1)))
}
