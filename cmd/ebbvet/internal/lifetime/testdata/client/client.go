package client

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/cmd/ebbvet/internal/lifetime/testdata/library"
)

var a, b, c, d, e ebb.Tensor

func acrossPackages(s ebb.Scope, m *library.Model, x ebb.Tensor) error {
	return s.Do(func(r ebb.Scope) error {
		out := m.Forward(r, x)
		a = out.Logits // want "stored in a"
		library.Size(a)
		b = library.Second(s, r, x) // want "stored in b"
		c = library.Second(r, s, x)
		d = m.Table(r)
		e = r.Relu(x)
		library.KeepAll(r, e)
		return nil
	})
}

func scopesAcrossPackages() {
	lent := ebb.NewScope() // want "not closed on any path"
	_ = library.Warm(lent)
	given := ebb.NewScope()
	_ = library.Finish(given)
}
