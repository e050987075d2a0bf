package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
)

// A way to run a case lays out its inputs, and calls it in one mode.
type way struct {
	arrangement arrangement
	mode        mode
}

// An arrangement gives its layouts to the inputs, one after another.
type arrangement struct {
	name    string
	layouts []layout
}

func all(l layout) arrangement { return arrangement{l.name, []layout{l}} }

// A mode runs a trial's case in s, and returns the results.
type mode struct {
	name string
	run  func(t *trial, s ebb.Scope) ([]ebb.Tensor, error)
}

var (
	plain       = mode{"on a plain scope", (*trial).plain}
	dying       = mode{"that die in a region", (*trial).dying}
	intoDense   = mode{"into a dense destination", into(guarded)}
	intoStrided = mode{"into a strided destination", into(gapped)}

	firstDense = arrangement{"dense then transposed", []layout{dense, transposed, gapped}}
	lastDense  = arrangement{"transposed then dense", []layout{transposed, dense, rows}}

	fewWays = []way{{all(dense), dying}, {all(transposed), plain}, {firstDense, intoDense}, {all(rows), intoStrided}, {all(unaligned), plain}}
	allWays = func() (ways []way) {
		for _, inputs := range []arrangement{
			all(dense), all(guarded), all(transposed), all(rows), all(gapped), all(borrowed), all(unaligned), firstDense, lastDense,
		} {
			for _, m := range []mode{plain, dying, intoDense, intoStrided} {
				ways = append(ways, way{inputs, m})
			}
		}
		return ways
	}()
)

// A checker runs one case in several ways, and keeps what they can share.
type checker struct {
	*testCase
	memories map[placement][]byte
	accepted [][]byte // the last value of each result that passed
}

type placement struct {
	*array
	layout
}

func newChecker(c *testCase) *checker {
	return &checker{c, map[placement][]byte{}, make([][]byte, len(c.want))}
}

func (k *checker) memory(p placement) []byte {
	if k.memories[p] == nil {
		k.memories[p] = p.memory(p.array, p.bytes())
	}
	return k.memories[p]
}

// A trial is one run of a case.
type trial struct {
	*checker
	way
	watched []watched
}

// A watched storage must end up holding an input, or a result, amid its sentinels.
type watched struct {
	placement
	whole  ebb.Tensor
	result int // or unchanged
}

const unchanged = -1

func (k *checker) run(engine ebb.Engine, w way) error {
	s := ebb.NewScope(ebb.WithEngine(engine))
	defer s.Close()
	t := &trial{checker: k, way: w}
	results, err := w.mode.run(t, s)
	if err == nil {
		err = s.Err()
	}
	if err == nil {
		err = t.verify(results)
	}
	if err != nil {
		return err
	}
	return t.finish(s, results)
}

func checkEmpty(s ebb.Scope) error {
	if left := s.Stats(); left.LiveTensors != 0 || left.LiveBytes != 0 || left.BorrowedBytes != 0 {
		return fmt.Errorf("it leaks: %+v", left)
	}
	return nil
}

func release(ts []ebb.Tensor) {
	for _, t := range ts {
		t.Release()
	}
}

// placeInputs makes the inputs in s. Unless they are to die there, it watches them.
func (t *trial) placeInputs(s ebb.Scope, toDie bool) (inputs []ebb.Tensor) {
	for i, a := range t.inputs {
		p := placement{a, t.arrangement.layouts[i%len(t.arrangement.layouts)]}
		input, whole := p.place(s, a, t.memory(p))
		inputs = append(inputs, input)
		switch {
		case toDie && !p.borrowed:
		case i == 0 && t.writes():
			t.watched = append(t.watched, watched{p, s.Keep(whole), 0})
		default:
			t.watched = append(t.watched, watched{p, s.Keep(whole), unchanged})
		}
	}
	return inputs
}

func (t *trial) plain(s ebb.Scope) ([]ebb.Tensor, error) {
	inputs := t.placeInputs(s, false)
	defer release(inputs)
	return t.call(s, inputs), nil
}

// dying leaves the operation as the last user of its inputs, so it may run in place.
func (t *trial) dying(s ebb.Scope) (results []ebb.Tensor, err error) {
	err = s.Do(func(s ebb.Scope) error {
		for _, result := range t.call(s, t.placeInputs(s, true)) {
			results = append(results, s.Keep(result))
		}
		return nil
	})
	return results, err
}

func into(l layout) func(*trial, ebb.Scope) ([]ebb.Tensor, error) {
	return func(t *trial, s ebb.Scope) (dsts []ebb.Tensor, _ error) {
		inputs := t.placeInputs(s, false)
		defer release(inputs)
		for i, a := range t.want {
			dst, whole := l.place(s, a, l.memory(a, nil))
			dsts = append(dsts, dst)
			t.watched = append(t.watched, watched{placement{a, l}, whole, i})
		}
		if len(dsts) == 1 {
			s.Into(dsts[0], func(s ebb.Scope) ebb.Tensor { return t.call(s, inputs)[0] })
		} else {
			s.IntoAll(dsts, func(s ebb.Scope) []ebb.Tensor { return t.call(s, inputs) })
		}
		return dsts, nil
	}
}

func contents(t ebb.Tensor) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, t.Len()*t.DType().Size()))
	_, err := t.WriteTo(buf)
	return buf.Bytes(), err
}

func (t *trial) verify(results []ebb.Tensor) error {
	if len(results) != len(t.want) {
		return fmt.Errorf("got %d results, want %d", len(results), len(t.want))
	}
	for i, result := range results {
		if err := t.verifyResult(i, result); err != nil {
			return fmt.Errorf("result %d: %w", i, err)
		}
	}
	return nil
}

// finish checks the watched storages, and that s holds nothing but them and ts.
func (t *trial) finish(s ebb.Scope, ts []ebb.Tensor) error {
	release(ts)
	for _, w := range t.watched {
		got, err := contents(w.whole)
		w.whole.Release()
		switch {
		case err != nil:
			return err
		case w.result == unchanged && !bytes.Equal(got, t.memory(w.placement)):
			return errors.New("it changed the memory of an input")
		case w.result != unchanged && !bytes.Equal(got, w.memory(w.array, t.accepted[w.result])):
			return errors.New("it wrote outside its destination")
		}
	}
	return checkEmpty(s)
}

func (t *trial) verifyResult(i int, result ebb.Tensor) error {
	got, err := contents(result)
	want, earlier := t.want[i], t.accepted[i]
	switch {
	case err != nil:
		return err
	case result.DType() != want.dtype || !slices.Equal(result.Shape(), want.shape):
		return fmt.Errorf("got %v%v, want %v", result.DType(), result.Shape(), want)
	case earlier != nil && bytes.Equal(got, earlier):
		return nil
	case earlier != nil && t.isRandom():
		return errors.New("the same seed drew other values")
	}
	t.accepted[i] = got
	if t.isRandom() {
		return compareDistribution(got, want)
	}
	return t.Tolerance.compare(got, want)
}
