package ignore

import "github.com/ebbml/ebb"

func lines() {
	ebb.NewScope() //ebbvet:ignore this line
	ebb.NewScope() // want "never closed"
	//ebbvet:ignore the statement below
	for range 2 {
		ebb.NewScope()
	}
	ebb.NewScope() // want "never closed"
}

// whole has a comment.
//
//ebbvet:ignore the function
func whole() {
	ebb.NewScope()
}

func next() {
	ebb.NewScope() // want "never closed"
}
