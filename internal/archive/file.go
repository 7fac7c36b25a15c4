package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/parquet-go/parquet-go"

	"github.com/kubewake/kubewake/internal/wire"
)

// Damage is a file that is not as the manifest says.
type Damage struct { //nolint:errname // Verify lists them as plain values.
	File string `json:"file"`
	// What is "is missing", or says how it differs.
	What string `json:"problem"`
}

func (d Damage) Error() string {
	return fmt.Sprintf("the answer is incomplete: the archive's file %s %s", d.File, d.What)
}

const missing, cutShort, altered = "is missing", "is cut short", "has been altered"

// fetch returns a part of a file, once it has checked that.
func (p place) fetch(ctx context.Context, name string, s segment) ([]byte, error) {
	data, err := p.Range(ctx, p.path(name), s.At, s.Size)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, Damage{p.path(name), missing}
	case err != nil:
		return nil, err
	case int64(len(data)) < s.Size:
		return nil, Damage{p.path(name), cutShort}
	case hashOf(data) != s.SHA256:
		return nil, Damage{p.path(name), altered}
	}
	return data, nil
}

// opened is a file whose tail has been read.
type opened struct {
	groups []group
	// mu is held while parquet reads, which it does from loaded alone.
	mu      sync.Mutex
	parquet *parquet.File
	loaded  struct {
		at   int64
		data []byte
	}
}

func (o *opened) ReadAt(p []byte, at int64) (int, error) {
	if at < o.loaded.at {
		return 0, io.ErrUnexpectedEOF
	}
	return bytes.NewReader(o.loaded.data).ReadAt(p, at-o.loaded.at)
}

func (p place) open(ctx context.Context, f File) (_ *opened, err error) {
	o := &opened{}
	if o.loaded.data, err = p.fetch(ctx, f.Name, f.Tail); err != nil {
		return nil, err
	}
	o.loaded.at = f.Tail.At
	if o.parquet, err = parquet.OpenFile(o, f.Size, parquet.SkipMagicBytes(true), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true)); err == nil {
		index, _ := o.parquet.Lookup(indexKey)
		err = json.Unmarshal([]byte(index), &o.groups)
	}
	if o.loaded.data = nil; err != nil || len(o.groups) != len(o.parquet.RowGroups()) {
		return nil, Damage{p.path(f.Name), "cannot be read"}
	}
	return o, nil
}

// depth is how much of a message is read.
type depth int

const (
	subjectOnly depth = iota
	withHeader
	withBody
)

// read returns the messages of a row group that want accepts. That is shown each with its subject and record, which it must not keep.
func (o *opened) read(n int, data []byte, d depth, want func(wire.Message) bool) ([]wire.Message, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.loaded.at, o.loaded.data = o.groups[n].At, data
	defer func() { o.loaded.data = nil }()
	rows := o.parquet.RowGroups()[n]
	all, wanted := make([]wire.Record, rows.NumRows()), make([]*nats.Msg, rows.NumRows())
	var messages []wire.Message
	err := cmp.Or(
		eachValue(rows, "seq", func(i int, v parquet.Value) { all[i].Offset = v.Uint64() }),
		eachValue(rows, "stored_ns", func(i int, v parquet.Value) {
			all[i].Stored = time.Unix(0, v.Int64())
			all[i].At = all[i].Stored
		}))
	var next *nats.Msg
	err = cmp.Or(err, eachValue(rows, "subject", func(i int, v parquet.Value) {
		if next == nil {
			next = new(nats.Msg)
		}
		if next.Subject = string(v.ByteArray()); want(wire.Message{Msg: next, Record: all[i]}) {
			messages, wanted[i], next = append(messages, wire.Message{Msg: next, Record: all[i]}), next, nil
		}
	}))
	fill := func(column string, set func(*nats.Msg, []byte)) error {
		return eachValue(rows, column, func(i int, v parquet.Value) {
			if wanted[i] != nil {
				set(wanted[i], v.ByteArray())
			}
		})
	}
	if err == nil && len(messages) > 0 && d >= withHeader {
		err = fill("header", func(m *nats.Msg, text []byte) { m.Header = wire.ParseHeaderText(string(text)) })
	}
	if err == nil && len(messages) > 0 && d >= withBody {
		err = fill("event", func(m *nats.Msg, body []byte) { m.Data = bytes.Clone(body) })
	}
	return messages, err
}

// eachValue reads a column that has one value in each row.
func eachValue(rows parquet.RowGroup, name string, use func(row int, v parquet.Value)) error {
	column, ok := rows.Schema().Lookup(name)
	if !ok {
		return fmt.Errorf("there is no column %s", name)
	}
	reader := parquet.NewColumnChunkValueReader(rows.ColumnChunks()[column.ColumnIndex])
	defer reader.Close()
	values := make([]parquet.Value, 256)
	for done := 0; done < int(rows.NumRows()); {
		n, err := reader.ReadValues(values[:min(len(values), int(rows.NumRows())-done)])
		for i, v := range values[:n] {
			use(done+i, v)
		}
		if done += n; err != nil && done < int(rows.NumRows()) {
			return err
		}
	}
	return nil
}
