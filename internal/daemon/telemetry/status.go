package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubewake/kubewake/event"
)

// Status is the bridge's state at one moment.
type Status struct {
	Leader, NATSConnected, StreamTooSmall bool
	// NotReady is nil for a working writer and for a connected standby.
	NotReady   error
	QueueBytes int
	// QueuedSince is when the oldest uncommitted message was queued, or zero if there is none.
	QueuedSince                 time.Time
	StreamBytes, StreamMaxBytes int64
	// Waiting is the number of sources that have no feed yet.
	Waiting int
	// Warnings is the number of warnings about the config and the stream.
	Warnings int
	Feeds    []FeedStatus
}

// FeedStatus is one feed's part of a [Status].
type FeedStatus struct {
	Source  string
	State   event.State
	Objects int
	// Progress is when the API server last showed the feed to be working, or zero if it has not yet.
	Progress time.Time
	// Checked is when it last agreed with a list of the cluster, or zero if it has not yet.
	Checked time.Time
}

// statusCollector turns one Status into the gauges of one scrape.
type statusCollector func() Status

// Describe implements [prometheus.Collector]. It describes nothing, which the registry
// allows, so that each gauge's name, help and value can stand together in Collect.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	var labels prometheus.Labels
	gauge := func(name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	s := c()
	gauge("kubewake_leader", "1 if this replica is the writer.", oneIf(s.Leader))
	gauge("kubewake_ready", "1 if /readyz answers 200.", oneIf(s.NotReady == nil))
	gauge("kubewake_nats_connected", "1 if connected to NATS.", oneIf(s.NATSConnected))
	gauge("kubewake_sources_waiting", "Sources that wait for their resource.", float64(s.Waiting))
	gauge("kubewake_warnings", "Warnings about the config and the stream.", float64(s.Warnings))
	gauge("kubewake_queue_bytes", "Bytes that wait to be committed.", float64(s.QueueBytes))
	gauge("kubewake_queue_age_seconds", "How long the oldest uncommitted message has waited.", age(s.QueuedSince))
	gauge("kubewake_stream_bytes", "Bytes in the stream.", float64(s.StreamBytes))
	gauge("kubewake_stream_max_bytes", "The stream's limit in bytes, or 0 for none.", float64(max(s.StreamMaxBytes, 0)))
	gauge("kubewake_stream_too_small", "1 if the stream cannot hold two snapshots.", oneIf(s.StreamTooSmall))

	for source, sum := range bySource(s.Feeds) {
		labels = prometheus.Labels{"source": source}
		gauge("kubewake_objects", "Live objects.", float64(sum.objects))
		gauge("kubewake_progress_age_seconds", "Longest time since one of the source's feeds made progress.", sum.progressAge)
		gauge("kubewake_check_age_seconds", "Longest time since one of the source's feeds agreed with a list of the cluster.", sum.checkAge)
		for _, state := range []event.State{event.StateResuming, event.StateListing, event.StateWatching, event.StateFailing} {
			labels["state"] = string(state)
			gauge("kubewake_feeds", "Feeds in each state.", float64(sum.states[state]))
		}
	}
}

type sourceSum struct {
	states                map[event.State]int
	objects               int
	progressAge, checkAge float64
}

func bySource(feeds []FeedStatus) map[string]*sourceSum {
	sums := map[string]*sourceSum{}
	for _, feed := range feeds {
		if feed.State == event.StateClosed {
			continue
		}
		sum := sums[feed.Source]
		if sum == nil {
			sum = &sourceSum{states: map[event.State]int{}}
			sums[feed.Source] = sum
		}
		sum.states[feed.State]++
		sum.objects += feed.Objects
		sum.progressAge = max(sum.progressAge, age(feed.Progress))
		sum.checkAge = max(sum.checkAge, age(feed.Checked))
	}
	return sums
}

func age(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return time.Since(t).Seconds()
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
