package serve

import "slices"

// A ticket makes a generation count against the queue until the model begins to read its
// prompt. It has no job of its own, since its model's host runs it.
type ticket struct {
	scheduler *scheduler
	share     *share
	arrival   uint64
	refuse    func(error)
	// The scheduler's mutex guards these.
	queued, generating bool
}

// newTicket queues a generation. It calls refuse, then or later, if the queue has no room for it.
func (s *scheduler) newTicket(sh *share, refuse func(error)) *ticket {
	t := &ticket{scheduler: s, share: sh, refuse: refuse, queued: true}
	s.change(func() {
		s.arrivals++
		t.arrival, s.tickets = s.arrivals, append(s.tickets, t)
		sh.tickets++
		s.queued++
	})
	return t
}

// lastTicket returns the ticket that would be refused first, or nil.
func (s *scheduler) lastTicket() (last *ticket) {
	for _, t := range s.tickets {
		if last == nil || refusedBefore(t.share, t.arrival, last.share, last.arrival) {
			last = t
		}
	}
	return last
}

func (s *scheduler) dropTicket(t *ticket) {
	if t.queued {
		t.queued, s.tickets = false, slices.DeleteFunc(s.tickets, func(other *ticket) bool { return other == t })
		t.share.tickets--
		s.queued--
	}
}

// begin takes the generation out of the queue, so that it can no longer be refused.
func (t *ticket) begin() {
	t.scheduler.change(func() {
		t.scheduler.dropTicket(t)
		t.generating = true
		t.share.generating++
	})
}

// end follows begin, and may be called more than once.
func (t *ticket) end() {
	t.scheduler.change(func() {
		if t.generating {
			t.generating = false
			t.share.generating--
		}
	})
}
