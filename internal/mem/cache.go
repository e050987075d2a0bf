package mem

import (
	"maps"
	"sync"
)

// caches has the functions that free what each account holds only in case it is useful again.
var caches = struct {
	sync.Mutex
	all map[*Account][]func() bool
}{all: map[*Account][]func() bool{}}

// AddCache has evict called when a limit that applies to a runs short. It reports whether it
// freed any memory. The account must never be reused.
func (a *Account) AddCache(evict func() bool) {
	caches.Lock()
	defer caches.Unlock()
	caches.all[a] = append(caches.all[a], evict)
}

// RemoveCaches undoes AddCache.
func (a *Account) RemoveCaches() {
	caches.Lock()
	defer caches.Unlock()
	delete(caches.all, a)
}

// EvictCaches empties the caches under any limit that leaves a less room than bytes, and reports
// whether that freed memory. The caller must hold a reference to a, and no lock.
func (a *Account) EvictCaches(bytes int64) (freed bool) {
	caches.Lock()
	all := maps.Clone(caches.all)
	caches.Unlock()
	if len(all) == 0 {
		return false
	}
	Process.Live() // returns the credit that Room would count as used
	var outermost *Account
	for ; a != nil && a.Room() < bytes; a = a.parent {
		outermost = a
	}
	for holder, evicts := range all {
		// The ancestors of an idle account may have been reused.
		if outermost == nil || !holder.TryRetain() {
			continue
		}
		for _, evict := range evicts {
			freed = holder.IsWithin(outermost) && evict() || freed
		}
		holder.Release()
	}
	return freed
}
