package nn_test

import (
	"fmt"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/nn"
)

func BenchmarkRecurrent(b *testing.B) {
	for _, size := range [][3]int{{64, 32, 256}, {100, 8, 64}, {20, 20, 650}, {100, 1, 256}} {
		s, g := testkit.Scope(b), ebb.NewGenerator(1)
		steps, batch, hidden := size[0], size[1], size[2]
		x := s.Normal(g, ebb.Float32, 0, 1, steps, batch, hidden).RequireGrad()
		for name, block := range map[string]nn.Block{
			"LSTM": nn.NewLSTM(s, g, hidden, hidden, nn.RecurrentOptions{}), "GRU": nn.NewGRU(s, g, hidden, hidden, nn.RecurrentOptions{}),
		} {
			b.Run(fmt.Sprintf("%s/train/%dx%dx%d", name, steps, batch, hidden), func(b *testing.B) {
				for b.Loop() {
					s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(block.Forward(s, x)) }).Release()
				}
			})
			b.Run(fmt.Sprintf("%s/predict/%dx%dx%d", name, steps, batch, hidden), func(b *testing.B) {
				for b.Loop() {
					block.Forward(s, x).Release()
				}
			})
		}
		testkit.Must(b, s.Err())
	}
}
