package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/ebbml/ebb/bench/internal/worker"
)

const servingWork = "chat_requests"

var (
	ebbServer   = server(ours.name, ebbServe)
	llamaServer = server("llama-server", llamaServe)
	oneAtATime  = ebbServerWith("ebb, one at a time", func(sizes []int) []int { return []int{1, sizes[1], sizes[2], sizes[3]} })
	noSchema    = ebbServerWith("ebb, with no schema", func(sizes []int) []int { return []int{sizes[0], sizes[1], sizes[2], 0} })
)

// The sizes are the clients, their requests in all, the tokens of each reply, and 1 if that has a schema.
var servingRows = []*row{{
	name: "serve-concurrent", title: "SmolLM2-360M, Q8_0, 8 chat requests at once", section: "serving",
	sides: []side{ebbServer, oneAtATime, llamaServer},
	work:  servingWork, model: smolName, weights: "Q8_0", sizes: []int{8, 8, 64, 0}, quick: []int{8, 8, 4, 0},
	units: 8 * 64, unit: "tokens/s", speed: []target{{ratio: 1.2}, {3, oneAtATime.name}},
}, {
	name: "serve-schema", title: "SmolLM2-360M, Q8_0, a reply under a JSON Schema", section: "serving",
	sides: []side{ebbServer, noSchema, llamaServer},
	work:  servingWork, model: smolName, weights: "Q8_0", sizes: []int{1, 1, 64, 1}, quick: []int{1, 1, 8, 1},
	units: 64, unit: "tokens/s", speed: []target{{0.9, noSchema.name}, {}}, rounds: mostRounds,
}}

// server is a side whose worker starts a server on the row's GGUF file, and is its clients.
func server(name string, program func(context.Context, *installs, *worker.Order) ([]string, error)) side {
	return side{name: name, start: onGGUF("", func(ctx context.Context, in *installs, o *worker.Order) (_ *exec.Cmd, err error) {
		if o.Command, err = program(ctx, in, o); err != nil {
			return nil, err
		}
		return startSelf(ctx, in, o)
	})}
}

func ebbServerWith(name string, sizes func([]int) []int) side {
	return side{name: name, start: ebbServer.start, adjust: func(o *worker.Order) { o.Sizes = sizes(o.Sizes) }, apart: true}
}

func ebbServe(ctx context.Context, in *installs, o *worker.Order) ([]string, error) {
	program, err := in.buildGo(ctx, "..", "./cmd/ebb")
	return []string{program, "serve", "--model", servedName + "=" + o.Model, "--threads", strconv.Itoa(o.Threads), "--listen", "127.0.0.1:" + portMark}, err
}

func llamaServe(ctx context.Context, in *installs, o *worker.Order) ([]string, error) {
	folder, err := in.nativeLlama(ctx)
	return []string{
		filepath.Join(folder, "llama-server"), "--model", o.Model, "--threads", strconv.Itoa(o.Threads),
		"--parallel", strconv.Itoa(o.Sizes[0]), "--ctx-size", "4096", "--host", "127.0.0.1", "--port", portMark,
	}, err
}
