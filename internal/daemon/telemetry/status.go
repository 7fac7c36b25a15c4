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
type statusCollector struct {
	status                            func() Status
	whole                             []statusGauge
	feeds, objects, progress, checked *prometheus.Desc
}

type statusGauge struct {
	desc  *prometheus.Desc
	value func(Status) float64
}

func newStatusCollector(status func() Status) *statusCollector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return &statusCollector{
		status:   status,
		feeds:    desc("kubewake_feeds", "Feeds in each state.", "source", "state"),
		objects:  desc("kubewake_objects", "Live objects.", "source"),
		progress: desc("kubewake_progress_age_seconds", "Longest time since one of the source's feeds made progress.", "source"),
		checked:  desc("kubewake_check_age_seconds", "Longest time since one of the source's feeds agreed with a list of the cluster.", "source"),
		whole: []statusGauge{
			{desc("kubewake_leader", "1 if this replica is the writer."), func(s Status) float64 { return oneIf(s.Leader) }},
			{desc("kubewake_ready", "1 if /readyz answers 200."), func(s Status) float64 { return oneIf(s.NotReady == nil) }},
			{desc("kubewake_nats_connected", "1 if connected to NATS."), func(s Status) float64 { return oneIf(s.NATSConnected) }},
			{desc("kubewake_sources_waiting", "Sources that wait for their resource."), func(s Status) float64 { return float64(s.Waiting) }},
			{desc("kubewake_warnings", "Warnings about the config and the stream."), func(s Status) float64 { return float64(s.Warnings) }},
			{desc("kubewake_queue_bytes", "Bytes that wait to be committed."), func(s Status) float64 { return float64(s.QueueBytes) }},
			{desc("kubewake_queue_age_seconds", "How long the oldest uncommitted message has waited."), func(s Status) float64 { return age(s.QueuedSince) }},
			{desc("kubewake_stream_bytes", "Bytes in the stream."), func(s Status) float64 { return float64(s.StreamBytes) }},
			{desc("kubewake_stream_max_bytes", "The stream's limit in bytes, or 0 for none."), func(s Status) float64 { return float64(max(s.StreamMaxBytes, 0)) }},
			{desc("kubewake_stream_too_small", "1 if the stream cannot hold two snapshots."), func(s Status) float64 { return oneIf(s.StreamTooSmall) }},
		},
	}
}

// Describe implements [prometheus.Collector].
func (c *statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, g := range c.whole {
		out <- g.desc
	}
	out <- c.feeds
	out <- c.objects
	out <- c.progress
	out <- c.checked
}

// Collect implements [prometheus.Collector].
func (c *statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	status := c.status()
	for _, g := range c.whole {
		gauge(g.desc, g.value(status))
	}
	for source, sum := range bySource(status.Feeds) {
		for _, state := range []event.State{event.StateResuming, event.StateListing, event.StateWatching, event.StateFailing} {
			gauge(c.feeds, float64(sum.states[state]), source, string(state))
		}
		gauge(c.objects, float64(sum.objects), source)
		gauge(c.progress, sum.progressAge, source)
		gauge(c.checked, sum.checkAge, source)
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
