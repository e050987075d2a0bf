package bert_test

import (
	"archive/zip"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/models/bert"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// familyFixtures unpacks what reference/encoder_cases.py wrote: a folder for each family and head.
func familyFixtures(t *testing.T) (dir string, models []string) {
	archive := must(zip.OpenReader("testdata/families.zip"))
	defer archive.Close()
	dir = t.TempDir()
	check(t, os.CopyFS(dir, archive))
	if models = must(fs.Glob(archive, "*/*")); len(models) < 21 {
		t.Fatalf("the fixtures are only %q", models)
	}
	return dir, models
}

func TestEveryFamilyAndHeadMatchesTransformers(t *testing.T) {
	dir, models := familyFixtures(t)
	for _, name := range models {
		t.Run(name, func(t *testing.T) {
			s := ebbtest.Scope(t)
			in := must(safetensors.Load(s, dir+"/inputs.safetensors"))
			want := must(safetensors.Load(s, path.Join(dir, name, "expected.safetensors")))["logits"]
			model := must(infer.NewNetworkModel(s, func(s ebb.Scope) (infer.Network, error) {
				return bert.LoadHead(t.Context(), s, open(t, path.Join(dir, name)))
			}))
			defer model.Close()
			logits := must(model.Forward(t.Context(), s, in["input_ids"], in["attention_mask"], in["token_type_ids"]))[0]
			got := values(logits)
			if logits.Rank() == 3 {
				mask, all := must(ebb.ToSlice[int64](in["attention_mask"])), slices.Collect(slices.Chunk(got, logits.Dim(2)))
				got = nil
				for i, row := range all {
					if mask[i] != 0 {
						got = append(got, row...)
					}
				}
			}
			near(t, "the logits", got, values(want))
		})
	}
}

func TestEveryFamilyHasItsCheckpointsNames(t *testing.T) {
	dir, models := familyFixtures(t)
	for _, name := range models {
		s := ebbtest.Scope(t)
		e := must(bert.LoadEncoder(t.Context(), s, open(t, path.Join(dir, name))))
		var want []string
		names := slices.Collect(maps.Keys(must(safetensors.Load(s, path.Join(dir, name)))))
		prefix, _, _ := strings.Cut(names[slices.IndexFunc(names, func(n string) bool { return strings.Contains(n, ".embeddings.") })], ".")
		for _, stored := range names {
			if rest, ok := strings.CutPrefix(stored, prefix+"."); ok && !strings.HasPrefix(rest, "pooler.") {
				want = append(want, rest)
			}
		}
		if slices.Sort(want); !slices.Equal(slices.Sorted(maps.Keys(nn.State(e))), want) {
			t.Errorf("%s: the parameters are %q, want %q", name, slices.Sorted(maps.Keys(nn.State(e))), want)
		}
		check(t, e.Close())
	}
}

func TestFamiliesRefuseWhatTheyCannotFollow(t *testing.T) {
	dir, _ := familyFixtures(t)
	for _, c := range []struct {
		family, keys, want string
		unsupported        bool
	}{
		{"distilbert", `"n_heads": 3`, "dim, 8, is not a multiple of n_heads, 3", false},
		{"distilbert", `"activation": "mish"`, `activation "mish"`, true},
		{"roberta", `"pad_token_id": 294`, "pad_token_id must be from 0 to 292", false},
		{"roberta", `"layer_types": ["full_attention"]`, "layer_types", true},
		{"mpnet", `"relative_attention_num_buckets": 64`, "relative_attention_num_buckets", true},
		{"modernbert", `"layer_types": ["full_attention"]`, "each of the 2 layers", true},
		{"modernbert", `"rope_parameters": {"full_attention": {"rope_type": "yarn"}}`, "yarn", true},
		{"modernbert", `"rope_parameters": {"full_attention": {"partial_rotary_factor": 0.5}}`, "partial_rotary_factor", true},
		{"modernbert", `"rope_scaling": {"factor": 2}`, "rope_scaling", true},
		{"modernbert", `"num_attention_heads": 8`, "twice num_attention_heads", false},
		{"modernbert-as-published", `"mlp_bias": false`, "mlp.Wi.bias", false},
	} {
		base := path.Join(dir, c.family, "TokenClassification")
		_, err := bert.LoadEncoder(t.Context(), ebbtest.Scope(t), hub.FromBytes(map[string][]byte{
			"config.json": []byte(withKeys(base, c.keys)), "model.safetensors": must(os.ReadFile(base + "/model.safetensors")),
		}))
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, errors.ErrUnsupported) != c.unsupported {
			t.Errorf("%s with %s: got %v, want an error with %q", c.family, c.keys, err, c.want)
		}
	}
}
