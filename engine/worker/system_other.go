//go:build !linux

package worker

import "os"

func self() (string, error) { return os.Executable() }

// privateSize is not measured here, so only what an engine takes from ebb's pool is limited.
func privateSize() int64 { return 0 }

func peakPrivateSize() int64 { return 0 }

func trimMalloc() {}

func introduceSelf() {}
