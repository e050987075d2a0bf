package serve

import (
	"net/http"
	"strings"

	"github.com/ebbml/ebb/ebbdebug"
)

// A route is a kind of request.
type route struct {
	name, method string // no method means any
	handle       func(*exchange) error
	errorForm    func(*failure) any // nil means that the path's prefix decides
	open         bool               // needs no token
	usesModels   bool               // a shutdown waits for it, and then refuses it
	namesInBody  bool               // a request may name its model in its body, or else has none
}

func (s *Server) routes() *http.ServeMux {
	const get, post = http.MethodGet, http.MethodPost
	tei, cohere := (*failure).teiForm, (*failure).cohereForm
	routes := map[string]route{
		"/":                    {name: "unknown", handle: unknownPath},
		"/metrics":             {name: "metrics", method: get, handle: delegate(s.metrics.handler)},
		"/v2":                  {name: "server_metadata", method: get, handle: serverMetadata},
		"/v2/health/live":      {name: "live", method: get, handle: serverLive, open: true},
		"/v2/health/ready":     {name: "ready", method: get, handle: serverReady, open: true},
		"/v1/models":           {name: "models", method: get, handle: listModels, usesModels: true},
		"/v1/models/{name}":    {name: "models", method: get, handle: showModel, usesModels: true},
		"/v1/embeddings":       {name: "embeddings", method: post, handle: createEmbeddings, usesModels: true},
		"/v1/completions":      {name: "completions", method: post, handle: createCompletion, usesModels: true},
		"/v1/chat/completions": {name: "chat", method: post, handle: createChatCompletion, usesModels: true},
		"/v1/rerank":           {name: "rerank", method: post, handle: rerank(true), errorForm: cohere, usesModels: true, namesInBody: true},
		"/v2/rerank":           {name: "rerank", method: post, handle: rerank(false), errorForm: cohere, usesModels: true, namesInBody: true},

		"/health":                        {name: "ready", method: get, handle: serverReady, errorForm: tei, open: true},
		"/models/{name}/health":          {name: "model_ready", method: get, handle: modelReady, errorForm: tei, usesModels: true},
		"/models/{name}":                 {name: "pipeline", method: post, handle: runPipeline, errorForm: tei, usesModels: true},
		"/models/{name}/pipeline/{task}": {name: "pipeline", method: post, handle: runPipeline, errorForm: tei, usesModels: true},
	}
	for name, handle := range map[string]func(*exchange) error{"embed": teiEmbed, "rerank": teiRerank, "predict": teiPredict, "tokenize": teiTokenize} {
		r := route{name: name, method: post, handle: handle, errorForm: tei, usesModels: true}
		routes["/"+name], routes["/models/{name}/"+name] = r, r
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

// errorForm returns the exchange's failure in the form of its protocol.
func (x *exchange) errorForm() any {
	switch {
	case x.route.errorForm != nil:
		return x.route.errorForm(x.failure)
	case strings.HasPrefix(x.request.URL.Path, "/v1/"):
		return x.failure.openAIForm()
	}
	return x.failure.inferenceForm()
}

func unknownPath(x *exchange) error {
	return failf(http.StatusNotFound, "%.100q is not supported; the server has /v1/embeddings, /v1/chat/completions, /v1/completions, /v1/rerank, /v2/rerank, /v1/models, "+
		"/embed, /rerank, /predict, /tokenize, /health, /models/NAME with those and /pipeline/TASK, "+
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
