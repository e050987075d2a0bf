package mem

import "errors"

// maxRetries ends a request when other goroutines keep taking the memory that was freed for it.
const maxRetries = 64

// A Reclaimer is a Holder that can look for memory that nothing needs.
type Reclaimer interface {
	// Reclaim reports whether it is worth asking again for what was refused.
	Reclaim(*Refusal) bool
}

// Retry calls ask again for as long as it is refused memory and the account's holder
// finds some to free. That may release any tensor, so the caller must hold no lock.
func (a *Account) Retry(ask func() error) error {
	err := ask()
	for tries := 0; err != nil && tries < maxRetries; tries++ {
		refusal, refused := errors.AsType[*Refusal](err)
		if holder, ok := a.Holder.(Reclaimer); !ok || !refused || !holder.Reclaim(refusal) {
			break
		}
		err = ask()
	}
	return err
}

// Alloc is TryAlloc with Retry.
func (a *Account) Alloc(bytes int) (b *Block, err error) {
	err = a.Retry(func() (err error) {
		b, err = a.TryAlloc(bytes)
		return err
	})
	return b, err
}

// Charge is TryCharge with Retry.
func (a *Account) Charge(size int64) error {
	return a.Retry(func() error { return a.TryCharge(size) })
}

// Held returns the bytes of every kind that the process holds, in all spaces. It is cheap, but too high by the
// accounts' credit, which Live takes back. Borrowed bytes count twice, since Go's collector frees a
// slice only one cycle after ebb has let go of it.
func Held() int64 {
	held := Process.held.Load() + Process.mapped.Load() + 2*Process.borrowed.Load()
	for _, s := range openSpaces() {
		held += s.root.held.Load() + s.root.mapped.Load()
	}
	return held
}

// Refs returns the number of references to the account.
func (a *Account) Refs() int { return int(a.refs.Load()) }
