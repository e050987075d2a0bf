package fourier

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
)

// This file holds the inner loops. Each calls its assembly kernel if there is one, and is otherwise
// that kernel's twin.

type float = vec.Float

// A pair is a complex number. Go computes complex64 products in float64, which is slower.
type pair[T float] struct{ re, im T }

func pairOf[T float](z complex128) pair[T] { return pair[T]{T(real(z)), T(imag(z))} }

func (a pair[T]) plus(b pair[T]) pair[T]  { return pair[T]{a.re + b.re, a.im + b.im} }
func (a pair[T]) minus(b pair[T]) pair[T] { return pair[T]{a.re - b.re, a.im - b.im} }
func (a pair[T]) scaled(by T) pair[T]     { return pair[T]{a.re * by, a.im * by} }
func (a pair[T]) conjugate() pair[T]      { return pair[T]{a.re, -a.im} }

// turned returns a times by·i.
func (a pair[T]) turned(by T) pair[T] { return pair[T]{-a.im * by, a.re * by} }

func (a pair[T]) times(b pair[T]) pair[T] {
	return pair[T]{a.re*b.re - a.im*b.im, a.re*b.im + a.im*b.re}
}

// rowBytes is the size of a row of a buffer, which is a cache line and two vectors.
const rowBytes = 64

// lanes returns how many signals a buffer holds.
func lanes[T float]() int { return rowBytes / int(unsafe.Sizeof(pair[T]{})) }

func bytesOf[T float](n int) int { return n * int(unsafe.Sizeof(pair[T]{})) }

func address[T any](p *T) *byte { return (*byte)(unsafe.Pointer(p)) }

// assembly holds the kernels for one type. Strides count bytes, and no count is 0.
type assembly struct {
	passes    [maxRadix + 1]func(dst, src, twiddles, roots *byte, count, stride int)
	transpose func(dst, src *byte, dstRow, srcRow, dstStep, srcStep, squares int)
	copyRows  func(dst, src *byte, dstRow, srcRow, rows int)
	multiply  func(dst, a, b *byte, vectors int)
	untangle  func(dst, a, b, last *byte, vectors int)
}

// run computes the butterflies of a pass. Butterfly i reads the blocks i, i + count and so on of src,
// and writes the blocks from i·radix on. Only the first lanes of each row need be right.
func (p *pass[T]) run(dst, src []pair[T], signals int) {
	block := len(src) / (p.radix * p.count)
	if asm := assemblyFor[T](); asm != nil {
		asm.passes[p.radix](address(&dst[:len(src)][0]), address(&src[0]), address(&p.twiddles[0]), address(&p.roots), p.count, bytesOf[T](block))
		return
	}
	step := p.count * block
	for i := range p.count {
		w := [maxRadix]pair[T]{{re: 1}}
		if copy(w[1:p.radix], p.twiddles[i*(p.radix-1):]); p.count == 1 {
			for k := range w {
				w[k] = pair[T]{re: p.twiddles[0].re}
			}
		}
		in, out := src[i*block:], dst[i*p.radix*block:]
		for row := 0; row < block; row += lanes[T]() {
			for q := row; q < row+signals; q++ {
				switch a, b := in[q], in[q+step]; p.radix {
				case 2:
					out[q], out[q+block] = a.plus(b).scaled(w[0].re), a.minus(b).times(w[1])
				case 4:
					c, d := in[q+2*step], in[q+3*step]
					a, b, c, d = a.plus(c), b.plus(d), a.minus(c), b.minus(d).turned(p.roots[1][1].im)
					out[q], out[q+2*block] = a.plus(b).scaled(w[0].re), a.minus(b).times(w[2])
					out[q+block], out[q+3*block] = c.plus(d).times(w[1]), c.minus(d).times(w[3])
				default:
					p.oddButterfly(out[q:], block, in[q:], step, &w)
				}
			}
		}
	}
}

// oddButterfly uses the symmetry between the roots k and radix - k.
func (p *pass[T]) oddButterfly(out []pair[T], block int, in []pair[T], step int, w *[maxRadix]pair[T]) {
	var sums, differences [maxRadix/2 + 1]pair[T]
	total := in[0]
	for j := 1; 2*j < p.radix; j++ {
		a, b := in[j*step], in[(p.radix-j)*step]
		sums[j], differences[j] = a.plus(b), a.minus(b)
		total = total.plus(sums[j])
	}
	out[0] = total.scaled(w[0].re)
	for k := 1; 2*k < p.radix; k++ {
		even, odd := in[0], pair[T]{}
		for j, root := 1, k; 2*j < p.radix; j++ {
			even, odd = even.plus(sums[j].scaled(p.roots[root][0].re)), odd.plus(differences[j].turned(p.roots[root][1].im))
			if root += k; root >= p.radix {
				root -= p.radix
			}
		}
		out[k*block], out[(p.radix-k)*block] = even.plus(odd).times(w[k]), even.minus(odd).times(w[p.radix-k])
	}
}

// transpose copies a matrix of so many rows and columns, of which one is at most lanes, to its transpose.
func transpose[T float](dst []pair[T], dstRow int, src []pair[T], srcRow, rows, cols int) {
	side, firstRow, firstCol := lanes[T](), 0, 0
	if asm := assemblyFor[T](); asm != nil && min(rows, cols) == side {
		_, _ = dst[(cols-1)*dstRow+rows-1], src[(rows-1)*srcRow+cols-1]
		dstStep, srcStep, squares := side*dstRow, side, max(rows, cols)/side
		if firstCol = squares * side; rows > side {
			dstStep, srcStep, firstRow, firstCol = side, side*srcRow, firstCol, 0
		}
		asm.transpose(address(&dst[0]), address(&src[0]), bytesOf[T](dstRow), bytesOf[T](srcRow), bytesOf[T](dstStep), bytesOf[T](srcStep), squares)
	}
	for i := firstRow; i < rows; i++ {
		for j := firstCol; j < cols; j++ {
			dst[j*dstRow+i] = src[i*srcRow+j]
		}
	}
}

// copyRows copies a matrix of up to lanes columns.
func copyRows[T float](dst []pair[T], dstRow int, src []pair[T], srcRow, rows, cols int) {
	if asm := assemblyFor[T](); asm != nil && cols == lanes[T]() {
		_, _ = dst[(rows-1)*dstRow+cols-1], src[(rows-1)*srcRow+cols-1]
		asm.copyRows(address(&dst[0]), address(&src[0]), bytesOf[T](dstRow), bytesOf[T](srcRow), rows)
		return
	}
	for i := range rows {
		copy(dst[i*dstRow:][:cols], src[i*srcRow:])
	}
}

// multiply sets dst, which may be a, to a times b.
func multiply[T float](dst, a, b []pair[T]) {
	a, b = a[:len(dst)], b[:len(dst)]
	done := 0
	if asm, vectors := assemblyFor[T](), 2*len(dst)/lanes[T](); asm != nil && vectors > 0 {
		asm.multiply(address(&dst[0]), address(&a[0]), address(&b[0]), vectors)
		done = vectors * lanes[T]() / 2
	}
	for i := done; i < len(dst); i++ {
		dst[i] = a[i].times(b[i])
	}
}

// untangle sets dst to c + weights·(z - c), where c is the conjugate of z in reverse. That turns the
// spectrum of packed samples into that of the real signal, and back.
func untangle[T float](dst, z, weights []pair[T]) {
	z, weights = z[:len(dst)], weights[:len(dst)]
	done := 0
	if asm, vectors := assemblyFor[T](), 2*len(dst)/lanes[T](); asm != nil && vectors > 0 {
		asm.untangle(address(&dst[0]), address(&z[0]), address(&weights[0]), address(&z[len(z)-lanes[T]()/2]), vectors)
		done = vectors * lanes[T]() / 2
	}
	for i := done; i < len(dst); i++ {
		c := z[len(z)-1-i].conjugate()
		dst[i] = c.plus(z[i].minus(c).times(weights[i]))
	}
}
