//go:build !amd64 || noasm

package factor

func rotateRows[T float](x, y []T, c, s T) { rotateRowsGo(x, y, c, s) }
