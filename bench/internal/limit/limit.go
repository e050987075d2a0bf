// Package limit does as little as can be done for a count of floating-point operations
// or of bytes read, so that its time is the machine's limit for that work.
package limit

import "sync"

// readBlock is the count of floats that the read kernel takes in one iteration.
const readBlock = 128

// Multiply does about so many float32 operations, as fused multiply-adds on registers,
// shared among threads. It returns how many were done.
func Multiply(threads int, operations float64) float64 {
	iterations := max(int(operations/multiplyOperations)/threads, 1)
	share(threads, func(int) { multiply(iterations) })
	return float64(iterations) * multiplyOperations * float64(threads)
}

// Read reads data so many times, shared among threads, but for a remainder of under
// 512 bytes for each. It returns the sum of what it read.
func Read(threads, times int, data []float32) (sum float64) {
	part, sums := len(data)/threads/readBlock*readBlock, make([]float32, threads)
	if part == 0 {
		return 0
	}
	share(threads, func(i int) {
		for range times {
			sums[i] += read(&data[i*part], part)
		}
	})
	for _, s := range sums {
		sum += float64(s)
	}
	return sum
}

func share(threads int, work func(i int)) {
	var running sync.WaitGroup
	for i := range threads {
		running.Go(func() { work(i) })
	}
	running.Wait()
}
