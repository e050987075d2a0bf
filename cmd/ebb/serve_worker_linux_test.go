package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/engine/torch"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

const onnxCases = "../../engine/onnx/testdata/" // from reference/onnxruntime_cases.py

// workers lists the server's children.
func (p *serverProcess) workers() (pids []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, stat := range stats {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(stat)))
		if fields := statOf(pid); len(fields) > 1 && fields[1] == strconv.Itoa(p.cmd.Process.Pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// statOf returns the fields of a process's stat file from its state on, or none if it has gone.
func statOf(pid int) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
}

func hasEnded(pid int) bool {
	fields := statOf(pid)
	return len(fields) == 0 || fields[0] == "Z"
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("it waited in vain for %s", what)
		}
	}
}

// awaitComputing returns once a process has had a further tenth of a second of processor time.
func awaitComputing(t *testing.T, pid int) {
	ticks := func() (n int) {
		if fields := statOf(pid); len(fields) > 11 {
			n, _ = strconv.Atoi(fields[11])
		}
		return n
	}
	from := ticks()
	eventually(t, "the worker to compute", func() bool { return ticks() >= from+10 })
}

func vectorInput[T any](name, datatype string, values ...T) string {
	return fmt.Sprintf(`{"name": %q, "datatype": %q, "shape": [%d], "data": %s}`, name, datatype, len(values), strings.ReplaceAll(fmt.Sprint(values), " ", ","))
}

func inferBody(inputs ...string) string { return `{"inputs": [` + strings.Join(inputs, ",") + `]}` }

// meanwhile repeats a request until stop, and checks that the answer never changes.
func (p *serverProcess) meanwhile(path, body string) (stop func()) {
	want := p.want(path, body, 200)
	ctx, cancel := context.WithCancel(p.t.Context())
	var client sync.WaitGroup
	client.Go(func() {
		for last := false; !last; time.Sleep(time.Millisecond) {
			last = ctx.Err() != nil
			if status, _, text := p.send(p.t.Context(), path, body); text != want {
				p.t.Errorf("another request gave %d %.300s", status, text)
				return
			}
		}
	})
	return func() {
		cancel()
		client.Wait()
	}
}

func startDivider(t *testing.T) (p *serverProcess, path, good string) {
	_, err := onnx.Find()
	enginetest.Need(t, err)
	p = startServer(t, "--engine", "onnx", "--model", "divide="+onnxCases+"divide.onnx")
	return p, "/v2/models/divide/infer", inferBody(vectorInput("a", "INT64", 42, -9), vectorInput("b", "INT64", 7, 3))
}

func TestServeOutlivesADivisionThatOverflows(t *testing.T) {
	p, path, good := startDivider(t)
	defer p.meanwhile(path, good)()
	status, _, text := p.send(t.Context(), path, inferBody(vectorInput("a", "INT64", math.MinInt64), vectorInput("b", "INT64", -1)))
	if status == 200 {
		t.Skip("this processor does not trap the overflow")
	} else if status != 400 || !strings.Contains(text, "integer division") {
		t.Errorf("it gave %d %s", status, text)
	}
	if text := p.want(path, good, 200); !strings.Contains(text, `"data":[6,-3]`) {
		t.Errorf("the next request gave %s", text)
	}
}

func TestServeReplacesAndStopsItsWorkers(t *testing.T) {
	p, path, good := startDivider(t)
	old, stop := p.workers(), p.meanwhile(path, good)
	noError(t, p.cmd.Process.Signal(syscall.SIGHUP))
	p.awaitLog("reloaded")
	eventually(t, "the old worker to go", func() bool { return len(p.workers()) == 1 })
	stop()
	current := p.workers()
	if len(old) != 1 || slices.Equal(old, current) {
		t.Errorf("the workers were %v, and are %v", old, current)
	}
	noError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.awaitLog("stopped")
	if len(statOf(current[0])) > 0 {
		t.Error("the worker is still there")
	}
}

func TestServeIsNotReadyWhileAWorkerCannotStart(t *testing.T) {
	_, err := onnx.Find()
	enginetest.Need(t, err)
	folder := onnxOnly(t, "model.onnx")
	p, file := startServer(t, "--engine", "onnx", "--model", "mini="+folder), filepath.Join(folder, "model.onnx")
	awaitReadiness := func(want int) {
		eventually(t, fmt.Sprint("a readiness of ", want), func() bool {
			status, _, _ := p.send(t.Context(), "/v2/health/ready", "")
			return status == want
		})
		p.want("/v2/models/mini/ready", "", want)
		p.want("/v2/health/live", "", 200)
	}
	model, err := os.ReadFile(file)
	noError(t, err)
	noError(t, os.Truncate(file, 0))
	awaitReadiness(200)
	noError(t, syscall.Kill(p.workers()[0], syscall.SIGKILL))
	awaitReadiness(503)
	// Probes alone bring it back, since a load balancer now sends nothing else.
	noError(t, os.WriteFile(file, model, 0o600))
	awaitReadiness(200)
	p.want("/v1/embeddings", `{"model": "mini", "input": "the tide"}`, 200)
}

func TestServeRunsAnEmbeddersExportInAWorker(t *testing.T) {
	_, err := onnx.Find()
	enginetest.Need(t, err)
	p := startServer(t, "--engine", "onnx", "--model", "mini="+onnxOnly(t, "model.onnx"))
	defer p.meanwhile("/v1/embeddings", `{"model": "mini", "input": "the tide"}`)()
	noError(t, syscall.Kill(p.workers()[0], syscall.SIGKILL))
	p.awaitLog("worker started")
}

func TestServeAPackageThatMisbehaves(t *testing.T) {
	const path = "/v2/models/trouble/infer"
	p := startServer(t, "--model", "trouble="+enginetest.TorchFile(t, torch.Find, "trouble.pt2"), "--budget", "64MiB", "--threads", "2")
	request := func(ids []int, angles int) string {
		return inferBody(vectorInput("ids", "INT64", ids...), vectorInput("angles", "FP32", slices.Repeat([]int{1}, angles)...))
	}
	// Attention takes 4 bytes for each pair of ids. This is more than the first reservation.
	first := p.workers()
	if p.want(path, request(make([]int, 4000), 2), 200); !slices.Equal(first, p.workers()) || p.metric("ebb_budget_peak_bytes") < 24*mib {
		t.Errorf("a request that fits restarted the worker, or was not charged: %v", p.metric("ebb_budget_peak_bytes"))
	}
	stop := p.meanwhile(path, request([]int{9, 0, 3}, 2))
	if text := p.want(path, request([]int{1, 10}, 2), 400); !strings.Contains(text, "index out of bounds") {
		t.Errorf("an id past the table gave %s", text)
	}
	p.want(path, request(make([]int, 200_000), 2), 413) // which the system itself refuses
	// These 190 KB would take 2 GiB.
	var most float64
	ctx, watched := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			for _, pid := range p.workers() {
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
				_, rest, _ := strings.Cut(string(status), "RssAnon:")
				var kib float64
				_, _ = fmt.Sscan(rest, &kib)
				most = max(most, kib*1024)
			}
		}
	})
	p.want(path, request(make([]int, 23_750), 2), 413)
	watched()
	watcher.Wait()
	loaded := p.metric(`ebb_live_bytes{model="trouble",use="weights"}`)
	// A busy machine may be slow to stop it.
	if t.Logf("the worker reached %.0f MiB, and was charged %.0f for loading", most/mib, loaded/mib); most > loaded+(64+256)*mib {
		t.Error("that is too much")
	}
	stop()

	// This would take an hour.
	long := request([]int{0, 0}, 1_000_000)
	var client sync.WaitGroup
	defer client.Wait()
	ctx, leave := context.WithCancel(t.Context())
	client.Go(func() { p.send(ctx, path, long) })
	busy := p.workers()[0]
	awaitComputing(t, busy)
	leave()
	eventually(t, "the abandoned run to be stopped", func() bool { return hasEnded(busy) })
	p.want(path, request([]int{9, 0, 3}, 2), 200)

	client.Go(func() { p.send(t.Context(), path, long) })
	busy = p.workers()[0]
	awaitComputing(t, busy)
	noError(t, p.cmd.Process.Kill())
	eventually(t, "the worker to follow the server", func() bool { return hasEnded(busy) })
}
