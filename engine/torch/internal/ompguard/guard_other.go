//go:build !linux || !amd64 || noasm

package ompguard

import "github.com/ebbml/ebb/engine/internal/native"

// Install does nothing on this system.
func Install(*native.Symbols) error { return nil }
