package queue

// The limits that the tests cross.
const (
	FirstReview  = firstCheck
	MaxKept      = maxKept
	MaxSearch    = maxSearch
	NodeBytes    = nodeBytes
	ShortestLong = minLongBytes
	CheapResults = cheapResults
)
