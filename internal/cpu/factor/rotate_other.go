//go:build !amd64 || noasm

package factor

func rotateAll[T float](m matrix[T], list []rotation[T]) { rotateGo(m, list) }
