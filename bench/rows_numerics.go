package main

var numericRows = []*row{
	numericRow("solve-1024", "Solve, 1024 × 1024", "solve", 1, 1024, 1),
	numericRow("solve-wide", "Solve, 512 × 512 with 512 right-hand sides", "solve", 1, 512, 512),
	numericRow("solve-64", "Solve, 128 of 64 × 64", "solve", 128, 64, 1),
	numericRow("solve-16", "Solve, 1024 of 16 × 16", "solve", 1024, 16, 1),
	numericRow("solve-8", "Solve, 4096 of 8 × 8", "solve", 4096, 8, 1),
	numericRow("cholesky-1024", "Cholesky, 1024 × 1024", "cholesky", 1, 1024),
	numericRow("cholesky-64", "Cholesky, 128 of 64 × 64", "cholesky", 128, 64),
	numericRow("cholesky-16", "Cholesky, 1024 of 16 × 16", "cholesky", 1024, 16),
	numericRow("cholesky-8", "Cholesky, 4096 of 8 × 8", "cholesky", 4096, 8),
	numericRow("fft-1024", "FFT, 256 of 1,024", "fft", 256, 1024, 2),
	numericRow("fft-4096", "FFT, one of 4,096", "fft", 1, 4096, 2),
	numericRow("fft-long", "FFT, one of 2²⁰", "fft", 1, 1<<20, 2),
	numericRow("fft-400", "Real FFT, 3,000 of 400", "rfft", 3000, 400),
	numericRow("fft-1009", "FFT, 256 of the prime 1,009", "fft", 256, 1009, 2),
	numericRow("fft-1001", "Real FFT, 256 of 1,001 = 7 × 11 × 13", "rfft", 256, 1001),
	numericRow("fft-1009-real", "Real FFT, 256 of the prime 1,009", "rfft", 256, 1009),
	numericRow("fft-prime", "Real FFT, one of the prime 100,003", "rfft", 1, 100_003),
}

func numericRow(name, title, work string, sizes ...int) *row {
	r := &row{
		name: name, title: title, section: "numerics", sides: []side{ours, pytorch},
		work: work, sizes: sizes, tolerance: 1e-4, speed: []target{{ratio: 0.5}},
	}
	for _, size := range sizes {
		r.quick = append(r.quick, min(size, 5))
	}
	return r
}
