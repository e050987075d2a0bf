package noreason

import "github.com/ebbml/ebb"

func silent() {
	//ebbvet:ignore
	ebb.NewScope() // want "never closed"
}
