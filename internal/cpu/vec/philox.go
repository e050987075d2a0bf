package vec

import "math/bits"

// The keys grow by these in each round.
const keyStep0, keyStep1 = 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B

// Philox is Philox4x64-10 (Salmon, Moraes, Dror and Shaw, 2011) with the upper
// half of the counter at zero.
func Philox(counter0, counter1, key0, key1 uint64) (a, b, c, d uint64) {
	a, b = counter0, counter1
	for range 10 {
		highA, lowA := bits.Mul64(0xD2E7470EE14C6C93, a)
		highC, lowC := bits.Mul64(0xCA5A826395121157, c)
		a, b, c, d = highC^b^key0, lowC, highA^d^key1, lowA
		key0 += keyStep0
		key1 += keyStep1
	}
	return a, b, c, d
}

// PhiloxGroups sets dst to the words of Philox for the counters from (counter, 0) up.
func PhiloxGroups(dst [][4]uint64, counter, key0, key1 uint64) {
	done := eightsOnAMD64(len(dst))
	if done > 0 {
		var keys [20]uint64
		for round := range uint64(10) {
			keys[2*round], keys[2*round+1] = key0+round*keyStep0, key1+round*keyStep1
		}
		var counters [8]uint64
		for i := range counters {
			counters[i] = counter + uint64(i)
		}
		philoxAsm(&dst[0], &counters, &keys, done, wide())
	}
	for i := done; i < len(dst); i++ {
		g := &dst[i]
		g[0], g[1], g[2], g[3] = Philox(counter+uint64(i), 0, key0, key1)
	}
}
