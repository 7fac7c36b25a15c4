package jetstream

import (
	"slices"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
)

func TestASparseScanOfManySubjectsGivesTheSameMessages(t *testing.T) {
	t.Parallel()
	ctx, js := t.Context(), testenv.JetStream(t, testenv.StartNATS(t).Connect(t))
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"a.*", "b.*", "other.*"}})
	testenv.Must(t, err)
	for i := range manySubjects {
		testenv.Must(t, js.Conn().Publish("other."+strconv.Itoa(i), nil))
		if i%2000 == 1999 {
			for _, subject := range []string{"b.x", "a.x", "b.y"} {
				_, err := js.Publish(ctx, subject, nil)
				testenv.Must(t, err)
			}
		}
	}
	s := &Stream{JS: js, Stream: "S"}
	_, err = s.Info(ctx, log.Selection{})
	testenv.Must(t, err)
	for name, span := range map[string]struct {
		log.Span
		offsets []uint64
	}{
		"a stretch":        {log.Span{Start: log.Start{Offset: 2002}, Until: 4005}, []uint64{2002, 2003, 4004, 4005}},
		"the last of each": {log.Span{Start: log.Start{LastOfEach: true}}, []uint64{20028, 20029, 20030}},
		"no subject":       {log.Span{Filters: []string{"c.*", "d.*"}, Until: 4005}, nil},
		"many subjects":    {log.Span{Filters: []string{"a.*", "other.*"}, Start: log.Start{Offset: 2000}, Until: 2004}, []uint64{2000, 2002, 2004}},
		"nothing":          {log.Span{Start: log.Start{Offset: 1}, Until: 2000}, nil},
	} {
		if span.Filters == nil {
			span.Filters = []string{"a.*", "b.*", "c.*"}
		}
		for _, span.Sparse = range []bool{false, true} {
			c, err := s.Open(ctx, span.Span)
			testenv.Must(t, err)
			c.Close()
			_, split := c.(*gathered)
			var got []uint64
			testenv.Must(t, log.Scan(ctx, s, span.Span, func(msg wire.Message) error {
				got = append(got, msg.Offset)
				return nil
			}))
			if split != span.Sparse || !slices.Equal(got, span.offsets) {
				t.Errorf("%s, sparse %v: got %v, by filter %v", name, span.Sparse, got, split)
			}
		}
	}
}
