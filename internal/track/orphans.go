package track

// maxShapes bounds the kinds that are told apart by type and shape. A loop that appends
// has a new shape in each iteration.
const maxShapes = 1024

// Orphans are the tracked handles of one scope that a collection freed. Nobody released them, so
// reports go on listing them until their scope closes. Those of the same line and shape share one
// Origin, so that the records stay bounded in a program that drops tensors for ever. A nil *Orphans
// is empty. The scope's lock guards it.
type Orphans struct {
	Tensors, Bytes int64
	kinds          map[kind]*Origin
}

type kind struct {
	op, tensor, root, device, stack string
	period                          uint64
}

// Add takes over the origin of a handle whose storage had the given bytes.
func (g *Orphans) Add(o *Origin, bytes int64) *Orphans {
	if g == nil {
		g = &Orphans{kinds: map[kind]*Origin{}}
	}
	g.Tensors += o.Count()
	g.Bytes += bytes
	o.collected.Store(true)
	k := kind{o.Op, o.Tensor, o.Root, o.Device, string(o.Stack.AppendKey(nil)), o.period}
	if g.kinds[k] == nil && len(g.kinds) >= maxShapes {
		k.tensor = ""
	}
	if first := g.kinds[k]; first != nil {
		first.others.Add(o.Count())
		o.forget()
	} else {
		g.kinds[k] = o
	}
	return g
}

// Merge takes over other orphans.
func (g *Orphans) Merge(other *Orphans) *Orphans {
	if other == nil {
		return g
	}
	for _, o := range other.kinds {
		g = g.Add(o, 0)
	}
	g.Bytes += other.Bytes
	return g
}

// Release ends the orphans, as their scope would have ended their handles.
func (g *Orphans) Release() {
	if g != nil {
		for _, o := range g.kinds {
			o.forget()
		}
	}
}
