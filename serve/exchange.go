package serve

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/internal/mem"
)

// An exchange is one request and its response.
type exchange struct {
	server   *Server
	route    route
	ctx      context.Context
	request  *http.Request
	response http.ResponseWriter
	control  *http.ResponseController

	reading, writing pace
	bodyErr          error // io.EOF once all is read

	body    spool
	decoded int64 // how much of the body readBytes has taken
	outbox  outbox

	slot      *slot
	model     *version
	budget    int64
	job       *job
	held      int64
	blocks    []*mem.Block
	started   bool // whether the status has been sent
	streaming bool
	failure   *failure
}

func (s *Server) exchange(route route, w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	x := &exchange{server: s, route: route, ctx: r.Context(), request: r, response: w, control: http.NewResponseController(w)}
	x.budget, x.body.space, x.outbox.spool.space = s.budget.Load(), &s.spools, &s.spools
	defer x.outbox.close()
	if r.ContentLength == 0 {
		x.bodyErr = io.EOF
	} else {
		_ = x.control.SetReadDeadline(start.Add(s.patience)) // for a body that no handler reads
	}
	status, err := http.StatusOK, x.run()
	if x.bodyErr == nil {
		_ = x.control.SetReadDeadline(time.Now().Add(s.patience)) // net/http may read what is left
	}
	if err != nil {
		x.failure = x.classify(err)
		status = x.failure.status
	}
	x.report(status, time.Since(start), err)
	switch {
	case err == nil:
	case !x.started:
		x.refuse()
	case x.streaming:
		if x.sendEvent(x.failure.openAIForm()) == nil {
			_ = x.deliver()
		}
	default:
		panic(http.ErrAbortHandler) // so that half a response does not pass for a whole one
	}
	// What is still buffered goes out after the handler returns.
	_ = x.control.SetWriteDeadline(time.Now().Add(2 * s.patience))
}

func (x *exchange) run() error {
	if err := x.checkHeaders(); err != nil {
		return err
	}
	if x.route.usesModels {
		ctx, end, err := x.server.begin(x.ctx)
		if err != nil {
			return err
		}
		x.ctx = ctx
		defer end()
	}
	if err := x.handle(); err != nil {
		return err
	}
	return x.deliver()
}

// handle leaves a response in the outbox, and frees all else that the request had.
func (x *exchange) handle() (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the request panicked: %v\n%s", p, debug.Stack())
		}
		x.body.clear()
		x.letGo()
		if x.job.end(); x.model != nil {
			x.server.release(x.model)
		}
	}()
	return x.route.handle(x)
}

func (x *exchange) checkHeaders() error {
	r, method := x.request, x.route.method
	switch encoding := r.Header.Get("Content-Encoding"); {
	case !x.route.open && !x.authorized():
		x.response.Header().Set("WWW-Authenticate", "Bearer")
		return &failure{status: http.StatusUnauthorized, code: "invalid_api_key", message: "the bearer token is missing or wrong"}
	case method != "" && r.Method != method && (method != http.MethodGet || r.Method != http.MethodHead):
		x.response.Header().Set("Allow", method)
		return failf(http.StatusMethodNotAllowed, "the method must be %s, not %.20s", method, r.Method)
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return failf(http.StatusUnsupportedMediaType, "the Content-Encoding %.40q is not supported; send the body uncompressed", encoding)
	}
	return nil
}

func (x *exchange) authorized() bool {
	if x.server.config.Token == "" {
		return true
	}
	scheme, token, _ := strings.Cut(x.request.Header.Get("Authorization"), " ")
	// Digests have one length, so the time taken says nothing of the token's.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(x.server.config.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

func (x *exchange) refuse() {
	f, header := x.failure, x.response.Header()
	if f.status == http.StatusTooManyRequests || f.status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	if !errors.Is(x.bodyErr, io.EOF) || f == errDraining {
		_ = x.control.EnableFullDuplex() // or the response would wait for the body
		header.Set("Connection", "close")
	}
	if x.sendJSON(f.status, x.errorForm()) == nil && x.deliver() == nil {
		x.discardBody()
	}
}

func (x *exchange) start(status int, contentType string) {
	x.response.Header().Set("Content-Type", contentType)
	x.response.Header().Set("X-Content-Type-Options", "nosniff")
	x.response.WriteHeader(status)
	x.started = true
}

// Messages may quote bytes that are not UTF-8.
var marshalling = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

// sendJSON sends a small response.
func (x *exchange) sendJSON(status int, value any) error {
	text, err := json.Marshal(value, marshalling)
	if err != nil {
		return err
	}
	x.response.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	x.start(status, "application/json")
	_, err = x.Write(append(text, '\n'))
	return err
}

// sendResult sends a response of any size.
func (x *exchange) sendResult(value any) error {
	x.start(http.StatusOK, "application/json")
	return json.MarshalWrite(x, value, marshalling)
}

// sendEvent sends one server-sent event.
func (x *exchange) sendEvent(value any) error {
	text, err := json.Marshal(value, marshalling)
	if err == nil {
		_, err = fmt.Fprintf(x, "data: %s\n\n", text)
	}
	x.push()
	return err
}

// report counts and logs the exchange. Probes and scrapes are logged only for debugging.
func (x *exchange) report(status int, took time.Duration, err error) {
	model := ""
	if x.slot != nil {
		model = x.slot.name
	}
	x.server.metrics.countRequest(model, x.route.name, status, took)
	level := slog.LevelInfo
	if status == http.StatusInternalServerError || x.failure == errNoTemporaryFile {
		level = slog.LevelError
	} else if x.route.open || err == nil && x.route.method == http.MethodGet {
		level = slog.LevelDebug
	}
	attrs := []slog.Attr{
		slog.String("route", x.route.name), slog.String("model", model), slog.Int("status", status),
		slog.Duration("took", took), slog.String("client", x.request.RemoteAddr),
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	x.server.config.Logger.LogAttrs(x.request.Context(), level, "request", attrs...)
}
