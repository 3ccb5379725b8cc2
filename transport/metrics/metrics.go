// Package metrics shows a team hub to Prometheus.
package metrics

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

// Metrics is a hub.Meter. No label holds a tenant or anything that a caller chooses.
type Metrics struct {
	calls, refusals     *prometheus.CounterVec
	latency             *prometheus.HistogramVec
	batch, transactions prometheus.Histogram
}

// New returns metrics that are all zero.
func New() *Metrics {
	seconds := prometheus.ExponentialBuckets(100e-6, 4, 11)
	return &Metrics{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "crewlatch_calls_total", Help: "Requests that the hub has answered, by operation and by code or ok.",
		}, []string{"operation", "code"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "crewlatch_refusals_total", Help: "Requests over TCP that were turned away for their key or its limits.",
		}, []string{"code"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "crewlatch_call_seconds", Help: "Time to the answer, of requests that did not ask to wait.", Buckets: seconds,
		}, []string{"operation"}),
		batch: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "crewlatch_commit_batch_size", Help: "Commits that shared one synced transaction.", Buckets: prometheus.ExponentialBuckets(1, 2, 12),
		}),
		transactions: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "crewlatch_commit_seconds", Help: "Time to write and sync a transaction.", Buckets: seconds,
		}),
	}
}

// Answered implements hub.Meter.
func (m *Metrics) Answered(operation string, code messages.Code, took time.Duration, waited bool) {
	m.calls.WithLabelValues(operation, cmp.Or(string(code), "ok")).Inc()
	if !waited {
		m.latency.WithLabelValues(operation).Observe(took.Seconds())
	}
}

// Committed implements hub.Meter.
func (m *Metrics) Committed(commits int, took time.Duration) {
	m.batch.Observe(float64(commits))
	m.transactions.Observe(took.Seconds())
}

// Refused counts a request that did not reach the hub.
func (m *Metrics) Refused(code messages.Code) { m.refusals.WithLabelValues(string(code)).Inc() }

// Handler serves a hub's metrics to its operator: on the socket, or to a key of messages.RoleMetrics.
func (m *Metrics) Handler(actorLoads func() []actors.Load, more ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(more...)
	registry.MustRegister(m.calls, m.refusals, m.latency, m.batch, m.transactions, loads(actorLoads),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	serve := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if peer, known := link.PeerOf(r.Context()); !known || peer.Key != "" && peer.Role != messages.RoleMetrics {
			link.WriteError(w, messages.Errorf(messages.Denied, "the metrics are the operator's, who makes a key for them with `crewlatch key create --role metrics`"))
			return
		}
		serve.ServeHTTP(w, r)
	})
}

func loads(actorLoads func() []actors.Load) prometheus.Collector {
	depth := prometheus.NewDesc("crewlatch_actor_queue_depth", "An actor's unanswered requests, with those that wait. For presence, the sessions.", []string{"actor"}, nil)
	restarts := prometheus.NewDesc("crewlatch_actor_restarts_total", "Times that an actor was rebuilt after a panic or a failed commit.", []string{"actor"}, nil)
	return described{[]*prometheus.Desc{depth, restarts}, func(out chan<- prometheus.Metric) {
		for _, load := range actorLoads() {
			out <- prometheus.MustNewConstMetric(depth, prometheus.GaugeValue, float64(load.Waiting), load.Name)
			out <- prometheus.MustNewConstMetric(restarts, prometheus.CounterValue, float64(load.Restarts), load.Name)
		}
	}}
}

// ClusterHandler is Handler for the member of a cluster that has the id self.
func (m *Metrics) ClusterHandler(actorLoads func() []actors.Load, self uint64, status func() (messages.ClusterStatus, error)) http.Handler {
	leads := prometheus.NewDesc("crewlatch_cluster_is_leader", "1 on the leader, else 0.", nil, nil)
	leader := prometheus.NewDesc("crewlatch_cluster_leader", "The id of the member that this one takes for the leader, or 0.", nil, nil)
	term := prometheus.NewDesc("crewlatch_cluster_term", "Raft's term, which grows with each election.", nil, nil)
	lag := prometheus.NewDesc("crewlatch_cluster_lag_entries", "Committed entries that a member lacks. The leader reports every member, the others themselves.", []string{"member"}, nil)
	up := prometheus.NewDesc("crewlatch_cluster_member_up", "1 for a member that this one has heard lately, else 0.", []string{"member"}, nil)
	offset := prometheus.NewDesc("crewlatch_cluster_clock_offset_seconds", "How far a member's clock is ahead of this one's.", []string{"member"}, nil)
	descs := []*prometheus.Desc{leads, leader, term, lag, up, offset}
	return m.Handler(actorLoads, described{descs, func(out chan<- prometheus.Metric) {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		s, _ := status() // A member that has stopped shows no leader.
		var leaderID uint64
		for _, member := range s.Members {
			if member.Role == messages.MemberLeader {
				leaderID = member.ID
			}
		}
		one := map[bool]float64{true: 1}
		gauge(leads, one[leaderID == self])
		gauge(leader, float64(leaderID))
		gauge(term, float64(s.Term))
		for _, member := range s.Members {
			id := strconv.FormatUint(member.ID, 10)
			gauge(up, one[member.Up], id)
			gauge(offset, member.ClockOffsetS, id)
			if leaderID == self || member.ID == self {
				gauge(lag, float64(member.Lag), id)
			}
		}
	}})
}

// described is a collector that does not have all its metrics at all times.
type described struct {
	descs []*prometheus.Desc
	prometheus.CollectorFunc
}

func (d described) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range d.descs {
		out <- desc
	}
}
