// Ebbvet finds mistakes in the lifetimes of ebb's scopes and tensors.
//
//	go vet -vettool=$(which ebbvet) ./...
//
// It also runs by itself, as ebbvet ./... does. The checks, and the comment that
// silences one, are described in docs/ebbvet.md.
package main

import (
	"fmt"
	"os"

	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/ebbml/ebb/cmd/ebbvet/internal/lifetime"
	"github.com/ebbml/ebb/cmd/internal/version"
)

func main() {
	// The checker's own -V is for go vet, and gives only a hash.
	if len(os.Args) == 2 && (os.Args[1] == "--version" || os.Args[1] == "-version") {
		fmt.Println("ebbvet version", version.String())
		return
	}
	singlechecker.Main(lifetime.Analyzer)
}
