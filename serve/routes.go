package serve

import (
	"net/http"

	"github.com/ebbml/ebb/ebbdebug"
)

// A route is a kind of request.
type route struct {
	name, method string // no method means any
	handle       func(*exchange) error
	open         bool // needs no token
	usesModels   bool // a shutdown waits for it, and then refuses it
	namesInBody  bool // its requests name their model in their bodies
}

func (s *Server) routes() *http.ServeMux {
	const get, post = http.MethodGet, http.MethodPost
	routes := map[string]route{
		"/":                 {name: "unknown", handle: unknownPath},
		"/metrics":          {name: "metrics", method: get, handle: delegate(s.metrics.handler)},
		"/v2":               {name: "server_metadata", method: get, handle: serverMetadata},
		"/v2/health/live":   {name: "live", method: get, handle: serverLive, open: true},
		"/v2/health/ready":  {name: "ready", method: get, handle: serverReady, open: true},
		"/v1/models":        {name: "models", method: get, handle: listModels, usesModels: true},
		"/v1/models/{name}": {name: "models", method: get, handle: showModel, usesModels: true},
		"/v1/embeddings":    {name: "embeddings", method: post, handle: createEmbeddings, usesModels: true},
		"/v1/completions":   {name: "completions", method: post, handle: createCompletion, usesModels: true},
	}
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		routes[model] = route{name: "model_metadata", method: get, handle: modelMetadata, usesModels: true}
		routes[model+"/ready"] = route{name: "model_ready", method: get, handle: modelReady, usesModels: true}
		routes[model+"/infer"] = route{name: "infer", method: post, handle: modelInfer, usesModels: true}
	}
	if s.config.Profile {
		profile := route{name: "profile", method: get, handle: delegate(ebbdebug.Handler())}
		routes["/debug/ebb/profile"], routes["/debug/ebb/tree"] = profile, profile
	}
	mux := http.NewServeMux()
	for pattern, route := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.exchange(route, w, r) })
	}
	return mux
}

func unknownPath(x *exchange) error {
	return failf(http.StatusNotFound, "%.100q is not supported; the server has /v1/embeddings, /v1/completions, /v1/models, "+
		"/v2, /v2/health/live, /v2/health/ready, /v2/models/NAME with /ready and /infer, and /metrics", x.request.URL.Path)
}

func delegate(h http.Handler) func(*exchange) error {
	return func(x *exchange) error {
		return x.paceWrite(func() (int, error) {
			h.ServeHTTP(x.response, x.request)
			return 0, nil
		})
	}
}
