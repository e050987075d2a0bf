package vec

import "testing"

func testTransposing[W uint8 | uint16 | uint64](t *testing.T) {
	for rows := 1; rows < 27; rows++ {
		for cols := 1; cols < 27; cols++ {
			dst, src := make([]W, rows*(cols+1)), make([]W, cols*(rows+2))
			for i := range src {
				src[i] = W(uint64(i+1) * 0x9e3779b97f4a7c15)
			}
			Transpose(dst, cols+1, src, rows+2, rows, cols)
			for i, got := range dst {
				r, c, want := i/(cols+1), i%(cols+1), W(0)
				if c < cols {
					want = src[c*(rows+2)+r]
				}
				if got != want {
					t.Fatalf("%d by %d: (%d, %d) is %v, want %v", rows, cols, r, c, got, want)
				}
			}
		}
	}
}

func TestTransposingOtherWidths(t *testing.T) {
	atEveryLevel(t, testTransposing[uint8])
	atEveryLevel(t, testTransposing[uint16])
	atEveryLevel(t, testTransposing[uint64])
}
