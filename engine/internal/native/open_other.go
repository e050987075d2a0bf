//go:build (!linux && !darwin) || noengines

package native

import "errors"

var errSystem = errors.New("native engines need Linux or macOS, and a build without the tag noengines")

// Open fails on this system.
func Open(string) (*Symbols, error) { return nil, errSystem }

// Close fails on this system.
func (*Symbols) Close() error { return errSystem }

func lookUp(uintptr, string) uintptr { return 0 }
