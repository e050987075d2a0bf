package data

import (
	"iter"
	"math"
	"math/rand/v2"

	"github.com/ebbml/ebb"
)

// stage returns a dataset whose pass is run. That ranges over the elements that it is given, and
// stops when emit returns false. If they end in an error, emit returns false and the error is passed on.
func stage[In, Out any](d Dataset[In], t traits, run func(p pass, in iter.Seq[element[In]], emit func(element[Out]) bool)) Dataset[Out] {
	return Dataset[Out]{traits: t, elements: func(p pass) iter.Seq2[element[Out], error] {
		return func(yield func(element[Out], error) bool) {
			var failure error
			in := func(take func(element[In]) bool) {
				for e, err := range d.elements(p) {
					if failure = err; err != nil || !take(e) {
						return
					}
				}
			}
			if run(p, in, func(e element[Out]) bool { return failure == nil && yield(e, nil) }); failure != nil {
				yield(element[Out]{}, failure)
			}
		}
	}}
}

// Map returns the results of f. An error of f is given the file and line of the value's record.
//
// f runs only when its result is needed, in each epoch. With [Dataset.Prefetch], it runs on
// several goroutines at once.
func Map[In, Out any](d Dataset[In], f func(In) (Out, error)) Dataset[Out] {
	if f == nil {
		return invalid[Out]("the function of Map is nil")
	}
	return mapped(d, d.traits, func(_ ebb.Scope, in In) (Out, error) { return f(in) })
}

// MapTensors is [Map] for a function that makes tensors. They belong to the scope that it is given,
// which closes when the loop has finished with the value, or never reaches it.
func MapTensors[In, Out any](d Dataset[In], f func(ebb.Scope, In) (Out, error)) Dataset[Out] {
	if f == nil {
		return invalid[Out]("the function of MapTensors is nil")
	}
	t := d.traits
	t.tensors = true
	return mapped(d, t, func(s ebb.Scope, in In) (out Out, err error) {
		if out, err = f(s, in); err == nil {
			err = s.Err()
		}
		return out, err
	})
}

func mapped[In, Out any](d Dataset[In], t traits, f func(ebb.Scope, In) (Out, error)) Dataset[Out] {
	return stage(d, t, func(_ pass, in iter.Seq[element[In]], emit func(element[Out]) bool) {
		for e := range in {
			if !emit(element[Out]{e.place, func(s ebb.Scope) (out Out, err error) {
				value, err := e.compute(s)
				if err != nil {
					return out, err
				}
				out, err = f(s, value)
				return out, e.blame(err)
			}}) {
				return
			}
		}
	})
}

// Filter keeps the values for which keep is true, and the errors. It must compute each value to
// decide, even while a run resumes, so put it before a costly [Map].
func (d Dataset[T]) Filter(keep func(T) bool) Dataset[T] {
	if keep == nil {
		return invalid[T]("the function of Filter is nil")
	} else if d.tensors {
		return invalid[T]("Filter must come before MapTensors")
	}
	return stage(d, d.then("filtered"), func(p pass, in iter.Seq[element[T]], emit func(element[T]) bool) {
		for e := range in {
			if value, err := e.compute(p.scope); (err != nil || keep(value)) && !emit(ready(e.place, value, err)) {
				return
			}
		}
	})
}

// Shuffle gives the values another order in each epoch, which the seed decides. It holds buffer
// values, and draws the next from those. So the order is uniformly random only if they all fit.
func (d Dataset[T]) Shuffle(seed uint64, buffer int) Dataset[T] {
	if buffer < 1 {
		return invalid[T]("the buffer of Shuffle is %d, and must be at least 1", buffer)
	}
	return stage(d, d.then("shuffled with seed %d and buffer %d", seed, buffer), func(p pass, in iter.Seq[element[T]], emit func(element[T]) bool) {
		random := rand.New(rand.NewPCG(seed, uint64(p.epoch)))
		var held []element[T]
		draw := func() bool {
			i, last := random.IntN(len(held)), len(held)-1
			e := held[i]
			held[i], held[last] = held[last], element[T]{}
			held = held[:last]
			return emit(e)
		}
		for e := range in {
			if held = append(held, e); len(held) == buffer && !draw() {
				return
			}
		}
		for len(held) > 0 && draw() {
		}
	})
}

// Batch groups the values into slices of a size. The last may be shorter. A bad record fails its batch.
func Batch[T any](d Dataset[T], size int) Dataset[[]T] {
	if size < 1 {
		return invalid[[]T]("the size of Batch is %d, and must be at least 1", size)
	}
	batchOf := func(members []element[T]) element[[]T] {
		return element[[]T]{compute: func(s ebb.Scope) (_ []T, err error) {
			values := make([]T, len(members))
			for i, e := range members {
				if values[i], err = e.compute(s); err != nil {
					return nil, err
				}
			}
			return values, nil
		}}
	}
	return stage(d, d.then("in batches of %d", size), func(_ pass, in iter.Seq[element[T]], emit func(element[[]T]) bool) {
		var members []element[T]
		for e := range in {
			if members = append(members, e); len(members) == size {
				if !emit(batchOf(members)) {
					return
				}
				members = make([]element[T], 0, size)
			}
		}
		if len(members) > 0 {
			emit(batchOf(members))
		}
	})
}

// Take keeps the first n values of each epoch.
func (d Dataset[T]) Take(n int) Dataset[T] {
	if n < 1 {
		return invalid[T]("Take is given %d, and needs at least 1", n)
	}
	return stage(d, d.then("the first %d", n), func(_ pass, in iter.Seq[element[T]], emit func(element[T]) bool) {
		left := n
		for e := range in {
			if left--; !emit(e) || left == 0 {
				return
			}
		}
	})
}

// Split holds out a share of the values, such as 0.1, from all through the dataset. The seed decides
// which. Each value is in the same part in every epoch, so shuffle the parts and not the whole.
func (d Dataset[T]) Split(seed uint64, share float64) (rest, heldOut Dataset[T]) {
	if !(share >= 1e-9 && share < 1) {
		bad := invalid[T]("the share of Split is %v, and must be above 0 and below 1", share)
		return bad, bad
	}
	fixed := d
	fixed.elements = func(p pass) iter.Seq2[element[T], error] { p.epoch = 0; return d.elements(p) }
	part := func(name string, held bool) Dataset[T] {
		return stage(fixed, d.then("the %s of a split at %v with seed %d", name, share, seed), func(_ pass, in iter.Seq[element[T]], emit func(element[T]) bool) {
			// Drawing one from each run of 1/share values makes the count exact, and suits sorted files.
			random := rand.New(rand.NewPCG(seed, math.MaxUint64))
			var at, runs, end, drawn int64
			for e := range in {
				if at == end {
					runs++
					end = max(int64(math.Round(float64(runs)/share)), at+1)
					drawn = at + random.Int64N(end-at)
				}
				if (at == drawn) == held && !emit(e) {
					return
				}
				at++
			}
		})
	}
	return part("rest", false), part("held-out part", true)
}
