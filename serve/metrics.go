package serve

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ebbml/ebb"
)

// metrics has a registry of its own, so that a process can have several servers. No
// label comes from a request, so their number is bounded.
type metrics struct {
	handler         http.Handler
	requests, loads *prometheus.CounterVec
	seconds         *prometheus.HistogramVec
}

func newMetrics(s *Server) *metrics {
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ebb_requests_total", Help: "Requests that have ended. Status 499 means that the client went away.",
		}, []string{"model", "route", "status"}),
		loads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ebb_model_loads_total", Help: "Loads and reloads, with the result ok or failed.",
		}, []string{"model", "result"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ebb_request_duration_seconds", Help: "The time that requests took, waiting included.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 18),
		}, []string{"model", "route"}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.requests, m.loads, m.seconds, prometheus.CollectorFunc(s.collect),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

func (m *metrics) countRequest(model, route string, status int, took time.Duration) {
	m.requests.WithLabelValues(model, route, strconv.Itoa(status)).Inc()
	m.seconds.WithLabelValues(model, route).Observe(took.Seconds())
}

func (m *metrics) countLoad(model string, ok bool) {
	result := "failed"
	if ok {
		result = "ok"
	}
	m.loads.WithLabelValues(model, result).Inc()
}

// collect reads the figures that the server and its scopes keep anyway.
func (s *Server) collect(metrics chan<- prometheus.Metric) {
	gauge := func(name, help string, value int64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	gauge("ebb_budget_bytes", "What the tensors of all running requests may take.", s.budget.Load(), nil)
	gauge("ebb_budget_peak_bytes", "The most that the tensors of all running requests have taken.", s.budgeted.Stats().PeakBytes, nil)
	gauge("ebb_queue_limit", "The number of requests that may wait.", int64(s.config.Queue), nil)
	gauge("ebb_held_bytes", "Bodies, token ids and vectors that requests keep beside the budget.", s.held.used.Load(), nil)
	for where, q := range map[string]*quota{"memory": &s.spools.memory, "disk": &s.spools.disk} {
		gauge("ebb_spooled_bytes", "Bodies on their way from or to clients.", q.used.Load(), prometheus.Labels{"in": where})
	}
	gauge("ebb_pooled_bytes", "Freed tensor memory that is kept for any model to reuse.", ebb.ReadStatsOn(s.scope.Device()).PooledBytes, nil)
	for _, v := range s.versions() {
		place, model := v.slot, prometheus.Labels{"model": v.slot.name}
		queued, started := s.scheduler.count(&place.share)
		gauge("ebb_queued_requests", "Requests that wait to start.", int64(queued), model)
		gauge("ebb_running_requests", "Requests that have started, including those that are paused.", int64(started), model)
		for use, scope := range map[string]ebb.Scope{"weights": place.weights, "requests": place.requests} {
			stats, labels := scope.Stats(), prometheus.Labels{"model": place.name, "use": use}
			if use == "requests" {
				kept := min(s.scheduler.kept(&place.share), stats.LiveBytes)
				stats.LiveBytes -= kept
				gauge("ebb_kept_bytes", "Keys and values that an idle language model keeps for later prompts.", kept, model)
			}
			gauge("ebb_live_bytes", "Tensor memory in use, for weights or for requests.", stats.LiveBytes, labels)
			gauge("ebb_peak_bytes", "The most that ebb_live_bytes has been.", stats.PeakBytes, labels)
		}
	}
}
