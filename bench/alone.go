//go:build ignore

// This file makes a worker of one file of works: see startAlone.

package main

import (
	"errors"
	"log"
	"runtime"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
)

type env struct {
	worker.Order
	s ebb.Scope
}

var works = map[string]func(*env) (job, error){}

func main() {
	s := ebb.NewScope()
	err := worker.Serve(runtime.Version(), func(o worker.Order) (job, error) {
		ebb.SetThreads(o.Threads)
		j, err := works[o.Work](&env{o, s})
		j.Figures, j.Check = map[string]float64{peakFigure: float64(s.Stats().PeakBytes)}, s.Err
		return j, errors.Join(err, s.Err())
	})
	if err = errors.Join(err, s.Close()); err != nil {
		log.Fatal(err)
	}
}
