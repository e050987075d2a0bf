//go:build !linux

package tensorfile

import "os"

func statusOf(*os.File) status { return status{} }

func writersOf(*os.File) writers { return maybe }
