package cpu

// floorDivInt and modInt correct by a mask, because a branch on random signs is slow.

func floorDivInt[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	return x/y + truncatedUp(x%y, y)
}

func modInt[T integer](x, y T) T {
	if y == 0 {
		return 0
	}
	r := x % y
	return r + y&truncatedUp(r, y)
}

// truncatedUp returns -1 if a division by y that left r rounded up, and otherwise 0.
func truncatedUp[T integer](r, y T) T {
	return T((int64(r) ^ int64(y)) & (int64(r) | -int64(r)) >> 63)
}

// powInt truncates the fractions that negative exponents give, so they are 0
// unless x is 1 or -1.
func powInt[T integer](x, y T) T {
	if y < 0 {
		if x != 1 && x+1 != 0 {
			return 0
		}
		y &= 1
	}
	result := T(1)
	for ; y != 0; x, y = x*x, y>>1 {
		if y&1 != 0 {
			result *= x
		}
	}
	return result
}
