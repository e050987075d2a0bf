package worker

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/mem"
)

// maxIdleLanes is how many stay open after a burst of runs.
const maxIdleLanes = 32

// A process is one worker, as its supervisor sees it.
type process struct {
	cmd      *exec.Cmd
	control  *net.UnixConn
	notices  *gob.Decoder
	output   *output
	model    greeting
	loadTime time.Duration

	// dead is closed once the process has gone, and overrun and cause are set.
	dead    chan struct{}
	overrun notice
	cause   error

	mu      sync.Mutex
	idle    []*lane
	running map[uint64]*run
	used    bool
	gone    bool
}

// spawn starts a worker, and waits for it to load its model.
func spawn(ctx context.Context, spec Spec, log *slog.Logger) (*process, error) {
	program, err := self()
	if err != nil {
		return nil, err
	}
	control, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	p := &process{control: control, notices: gob.NewDecoder(control), output: &output{log: log}, dead: make(chan struct{}), running: map[uint64]*run{}}
	p.cmd = &exec.Cmd{
		Path: program, Args: append([]string{os.Args[0]}, spec.args()...),
		Stdout: p.output, Stderr: p.output, ExtraFiles: []*os.File{theirs}, SysProcAttr: apart(), WaitDelay: time.Second,
	}
	began := time.Now()
	err = p.cmd.Start()
	if _ = theirs.Close(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting a worker: %w", err), control.Close())
	}
	stop := context.AfterFunc(ctx, func() { p.kill(ctx.Err()) })
	err = p.notices.Decode(&p.model)
	if stop() && err == nil && p.model.Failure == nil {
		p.model.restoreScalars()
		p.loadTime = time.Since(began)
		return p, nil
	}
	switch p.reap(); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil:
		return nil, p.model.Failure
	}
	return nil, fmt.Errorf("loading %s: %w", spec.Path, p.cause)
}

func (g *greeting) restoreScalars() {
	scalars := g.Scalars
	for _, ports := range [][]native.Port{g.Inputs, g.Outputs} {
		for i := range ports {
			if scalars[i] {
				ports[i].Shape = []int{}
			}
		}
		scalars = scalars[len(ports):]
	}
}

// connOf takes over a socket.
func connOf(socket *os.File) (*net.UnixConn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	unix, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("it is not a local socket"), conn.Close())
	}
	return unix, nil
}

// watch returns once the process has gone.
func (p *process) watch(bloated func()) {
	for {
		var n notice
		if p.notices.Decode(&n) != nil {
			p.reap()
			return
		}
		if n.Bloated {
			bloated()
		} else if p.overrun.Growth == 0 && !p.grant(n) {
			p.overrun = n
			p.kill(fmt.Errorf("it outgrew its runs' reservations, at %s", mem.FormatBytes(n.Growth)))
		}
	}
}

func (p *process) grant(n notice) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.running[n.Run]
	return r == nil || r.cover(n.Room) // one that has just ended holds nothing
}

// runsARepeat reports whether a run that is still wanted is on its second try or a later one.
func (p *process) runsARepeat() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.running {
		if r.repeated && r.ctx.Err() == nil {
			return true
		}
	}
	return false
}

// enter lets the worker ask more room of a run, until leave.
func (p *process) enter(r *run) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running[r.ID], p.used = r, true
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.running, r.ID)
	}
}

// kill ends the process. A nil reason means that it is broken, and has probably ended already.
func (p *process) kill(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause == nil {
		p.cause = reason
	}
	_ = p.cmd.Process.Kill() // which fails if it has ended
}

func (p *process) reap() {
	p.kill(nil)
	_ = p.cmd.Wait() // ProcessState has it
	_ = p.control.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.idle {
		_ = l.Close()
	}
	if p.idle, p.gone = nil, true; p.cause == nil {
		p.cause = p.output.explainCrash(p.cmd.ProcessState)
	}
	close(p.dead)
}

func (p *process) isDead() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.gone
}

// errLost means that the worker has ended, or is of no more use.
var errLost = errors.New("the worker was lost")

func (p *process) takeLane() (*lane, error) {
	p.mu.Lock()
	var l *lane
	if last := len(p.idle) - 1; last >= 0 {
		l, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	if l != nil {
		return l, nil
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if sendSocket(p.control, theirs) != nil {
		_ = ours.Close()
		return nil, errLost
	}
	return newLane(ours), nil
}

// leaveLane keeps a lane for another run, if no bytes of this one are left in it.
func (p *process) leaveLane(l *lane, inStep bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if inStep && !p.gone && len(p.idle) < maxIdleLanes {
		p.idle = append(p.idle, l)
	} else {
		_ = l.Close()
	}
}
