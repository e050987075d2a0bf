package vec

import "testing"

func TestPhiloxGroupsAreThoseOfSingleCalls(t *testing.T) {
	const key0, key1 = 0xfedcba9876543210, 0x0123456789abcdef
	out := newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		for n := range 40 {
			for _, counter := range []uint64{0, 1<<32 - 5, 1<<63 + 7} {
				groups := place[[4]uint64](out, n, 8)
				PhiloxGroups(groups, counter, key0, key1)
				out.check(t, 32*n, 8)
				for i, got := range groups {
					if a, b, c, d := Philox(counter+uint64(i), 0, key0, key1); got != [4]uint64{a, b, c, d} {
						t.Fatalf("group %d of %d from %d is %x, want %x", i, n, counter, got, [4]uint64{a, b, c, d})
					}
				}
			}
		}
	})
}
