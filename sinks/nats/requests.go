package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

const (
	// parallelGets bounds the answers that are on their way. A server drops a client that is 64 MiB behind.
	parallelGets = 16
	// walkStride is how many sequences are read before their records are processed.
	walkStride = 4096
)

// readByRequests needs no consumer, so subscribers that have used them all up cannot lock the writer out.
func (s *Sink) readByRequests(ctx context.Context) (*replay, error) {
	r := s.newReplay()
	if s.hasNoLeafLink() {
		queries, err := s.lastOfEach(ctx)
		if err != nil {
			return nil, err
		}
		return r, s.getAll(ctx, queries, r)
	}
	// A page of the list of subjects can be larger than a leaf link takes, so every message is read.
	for from, claim := max(s.claimed.FirstSeq, 1), s.last.Load(); from < claim; {
		var queries []getRequest
		for ; from < claim && len(queries) < walkStride; from++ {
			queries = append(queries, getRequest{Sequence: from})
		}
		if err := s.getAll(ctx, queries, r); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// lastOfEach returns a request for the last message of each of the bridge's subjects.
func (s *Sink) lastOfEach(ctx context.Context) (queries []getRequest, _ error) {
	// The list is sorted, and retention can shorten it between pages. So pages overlap, or a subject could be skipped.
	const overlap = 10_000
	subjects := map[string]uint64{}
	for offset := 0; ; {
		query := rawConfig{}
		put(query, "subjects_filter", s.options.subjects())
		put(query, "offset", offset)
		body, _ := json.Marshal(query) // put has encoded each value
		page, err := ask[struct {
			Total int `json:"total"`
			State struct {
				Subjects map[string]uint64 `json:"subjects"`
			} `json:"state"`
		}](ctx, replayTimeout, s.api.js.Conn(), &nats.Msg{Subject: s.api.prefix + "STREAM.INFO." + s.api.stream, Data: body})
		if err != nil {
			return nil, err
		}
		maps.Copy(subjects, page.State.Subjects)
		n := len(page.State.Subjects)
		if n == 0 || offset+n >= page.Total {
			break
		}
		offset += n - min(overlap, n/2)
	}
	for subject := range subjects {
		queries = append(queries, getRequest{LastBySubject: subject})
	}
	return queries, nil
}

// getAll adds the bridge's messages among the answers to r, in the stream's order.
func (s *Sink) getAll(ctx context.Context, queries []getRequest, r *replay) error {
	prefix := s.options.Prefix + "." + s.options.Cluster + "."
	records := make([]*record, len(queries))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelGets)
	for i := 0; i < len(queries) && groupCtx.Err() == nil; i++ {
		group.Go(func() error {
			m, err := s.api.get(groupCtx, queries[i])
			if m != nil && m.Sequence < s.last.Load() && strings.HasPrefix(m.Subject, prefix) {
				records[i] = &record{subject: m.Subject, header: m.Header, sequence: m.Sequence, size: len(m.Data), stored: m.Time}
			}
			return err
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(m *record) bool { return m == nil })
	slices.SortFunc(records, func(a, b *record) int { return cmp.Compare(a.sequence, b.sequence) })
	for _, m := range records {
		r.add(m)
	}
	return nil
}
