package queue

import (
	"slices"
	"testing"
)

type unfinished struct{}

func (unfinished) Done() bool  { return false }
func (unfinished) Wait() error { return nil }

func TestWithIsTheOrderedUnion(t *testing.T) {
	const count = 6
	var all Checks
	for serial := range uint64(count) {
		all = append(all, &check{serial: serial, outcome: unfinished{}})
	}
	subset := func(bits int) (cs Checks) {
		for i, c := range all {
			if bits>>i&1 != 0 {
				cs = append(cs, c)
			}
		}
		return cs
	}
	for a := range 1 << count {
		for b := range 1 << count {
			if !slices.Equal(subset(a).With(subset(b)), subset(a|b)) {
				t.Fatalf("wrong for the sets %b and %b", a, b)
			}
		}
	}
}
