package main

import "github.com/ebbml/ebb"

func main() {
	s := ebb.NewScope() // goes with the process
	s.Zeros(ebb.Float32)
	for range 10 {
		turn := ebb.NewScope() // want "not closed"
		turn.Zeros(ebb.Float32)
	}
}
