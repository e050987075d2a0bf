//go:build !amd64 || noasm

package fourier

func assemblyFor[T float]() *assembly { return nil }
