//ebbvet:ignore the file

package ignore

import "github.com/ebbml/ebb"

func inFile() { ebb.NewScope() }
