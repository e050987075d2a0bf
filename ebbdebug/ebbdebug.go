// Package ebbdebug shows where a running program's tensor memory is: as a pprof
// profile, a tree of scopes, expvar figures and a timeline.
//
//	defer ebbdebug.Track()()
//	mux.Handle("/debug/ebb/", ebbdebug.Handler())
//	expvar.Publish("ebb", ebbdebug.Expvar())
//
// Importing it starts and registers nothing.
package ebbdebug

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/track"
)

// Track turns [ebb.Track] on for every scope, open ones included, until stop is
// called. Calls may overlap. Tensors that were made earlier stay untracked.
func Track() (stop func()) { return track.Start() }

// Expvar returns a value for expvar.Publish that shows [ebb.ReadStats] and
// [ebb.MemoryLimit] as they are when it is read, and under Devices the same for each open GPU.
// It needs no tracking.
func Expvar() fmt.Stringer { return figures{} }

// figures is an expvar.Var. That package is not imported, because importing it
// adds a handler to http.DefaultServeMux.
type figures struct{}

func (figures) String() string {
	type memory struct {
		ebb.Stats
		MemoryLimit int64
		Devices     map[string]memory `json:",omitempty"`
	}
	all := memory{ebb.ReadStats(), ebb.MemoryLimit(), map[string]memory{}}
	for a := range mem.Process.OnDevices {
		all.Devices[a.Space().String()] = memory{Stats: ebb.ReadStatsOn(a.Space().Owner.(ebb.Device)), MemoryLimit: a.Space().Limit()}
	}
	text, _ := json.Marshal(all) // integers always encode
	return string(text)
}

// liveBytes returns those of each device, by its name.
func liveBytes() map[string]int64 {
	live := map[string]int64{host: mem.Process.Live()}
	for a := range mem.Process.OnDevices {
		live[a.Space().String()] = a.Live()
	}
	return live
}

var host = ebb.CPU().Name()

// Handler serves [WriteProfile] at any path that ends in /profile, and
// [ebb.ReadTree] at all others. They show file paths and the names of scopes, so
// keep it off public addresses.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "only GET and HEAD are allowed", http.StatusMethodNotAllowed)
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	// Only a client that has gone can make these writes fail.
	if path.Base(r.URL.Path) == "profile" {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="tensors.pb.gz"`)
		_ = WriteProfile(w)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, ebb.ReadTree())
}
