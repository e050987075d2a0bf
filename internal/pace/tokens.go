package pace

import "sync/atomic"

// A released handle passes its token on to a later one, so that a warm loop allocates
// nothing. If the program keeps the released Tensor value, that token stays reachable
// and the later tensor cannot be collected. Orphans show as growth, so while memory is
// growing, handles get new tokens.

const newTokensPerPause = 8

// newTokensLeft counts the handles that are still to get new tokens.
var newTokensLeft atomic.Int64

// PauseTokenReuse gives the next few handles new tokens. Call it on growth that could be orphans.
func PauseTokenReuse() {
	if newTokensLeft.Load() != newTokensPerPause {
		newTokensLeft.Store(newTokensPerPause)
	}
}

// ReuseToken reports whether the next handle may have a used token.
func ReuseToken() bool { return newTokensLeft.Load() <= 0 || newTokensLeft.Add(-1) < 0 }
