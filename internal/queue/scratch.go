package queue

import "github.com/ebbml/ebb/internal/mem"

// A scratch is memory that an engine has for the length of one call.
type scratch struct {
	block *mem.Block
	payer *mem.Account // or nil
}

// Workspace implements op.Host.
func (n *Node) Workspace(bytes int) ([]byte, error) { return n.lend(n.owner.Account(), bytes, false) }

// Temp implements op.Host.
func (n *Node) Temp(bytes int) ([]byte, error) { return n.lend(n.owner.Account(), bytes, true) }

// Err implements op.Host.
func (n *Node) Err() error { return n.owner.Cancelled() }

func (n *Node) lend(from *mem.Account, bytes int, charged bool) ([]byte, error) {
	if bytes == 0 {
		return nil, nil
	}
	var l scratch
	var err error
	if charged {
		l.payer = from
		l.block, err = from.Alloc(bytes)
	} else {
		l.block, err = from.Space().Alloc(bytes)
	}
	if err != nil {
		return nil, err
	}
	if charged {
		n.watchScratch(l.block.Size())
	}
	n.scratches = append(n.scratches, l)
	return l.block.Bytes()[:bytes], nil
}

func (n *Node) freeScratch() {
	for _, l := range n.scratches {
		if l.payer != nil {
			n.watchScratch(-l.block.Size())
			l.payer.Free(l.block)
		} else {
			l.block.Free()
		}
	}
	clear(n.scratches)
	n.scratches = n.scratches[:0]
}

// watchScratch attributes scratch memory to the first output in profiles. A model may have no output
// yet.
func (n *Node) watchScratch(by int) {
	if len(n.Call.Out) > 0 {
		n.output(0).watch(by)
	}
}
