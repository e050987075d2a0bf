package vit_test

import (
	"fmt"
	"path"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/vit"
)

func BenchmarkForward(b *testing.B) {
	for _, name := range publishedModels {
		for _, batch := range []int{1, 8} {
			b.Run(fmt.Sprintf("%s/%d", path.Base(name), batch), func(b *testing.B) {
				s := ebb.NewScope()
				defer s.Close()
				model, err := vit.Load(b.Context(), s, open(b, testmodel.Dir(b, name)))
				must(b, err)
				pixels := s.Normal(ebb.NewGenerator(1), ebb.Float32, 0, 1, batch, 3, 224, 224)
				for b.Loop() {
					must(b, s.Do(func(s ebb.Scope) error { return model.Forward(s, pixels).Err() }))
				}
			})
		}
	}
}
