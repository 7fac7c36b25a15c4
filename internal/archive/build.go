package archive

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	compress "github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/bloom/xxhash"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// groupBytes is about the size of a row group before compression. A larger one compresses better, and costs more to read for one object.
	groupBytes = 2 << 20
	// fileBytes is where a file is ended. A snapshot is one file, of up to maxAnyFile.
	fileBytes, maxAnyFile = 8 << 20, 4 << 30
	// indexKey names the list of row groups in a file's metadata.
	indexKey = "kubewake.groups"
)

// segment is some bytes of a file.
type segment struct {
	At     int64  `json:"at"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func segmentFrom(file []byte, at int) segment {
	return segment{int64(at), int64(len(file) - at), hashOf(file[at:])}
}

// group is a row group.
type group struct {
	extent
	segment
	// Tokens is a Bloom filter of the last three tokens of its subjects.
	Tokens []byte `json:"tokens"`
}

// tokenHashes returns a hash for each of the source, the namespace and the name of a subject or a filter, but for wildcards.
func tokenHashes(subject string) (hashes []uint64) {
	parsed, _ := event.ParseSubject(subject)
	for i, token := range []string{parsed.Source, parsed.Namespace, parsed.Name} {
		if token != "*" && token != "" {
			hashes = append(hashes, xxhash.Sum64(append([]byte{byte(i)}, token...)))
		}
	}
	return hashes
}

// mayHave reports whether some subject of the group may match a filter, given as its [tokenHashes].
func (g *group) mayHave(filter []uint64) bool {
	return !slices.ContainsFunc(filter, func(hash uint64) bool { return !bloom.MakeSplitBlockFilter(g.Tokens).Check(hash) })
}

// A lane is a kind of row that has row groups of its own, since nearly every question needs the last two, and few of the first.
const (
	objectLane = iota
	// routineLane has heartbeats and checkpoints, and rareLane markers and descriptions.
	routineLane
	rareLane
)

func laneOf(e *wire.Event) int {
	switch {
	case e.IsObject():
		return objectLane
	case e.Heartbeat != nil || e.Checkpoint != nil:
		return routineLane
	}
	return rareLane
}

// builder makes one file in memory. The zero value is empty.
type builder struct {
	file   File
	out    bytes.Buffer
	writer *parquet.GenericWriter[row]
	lanes  [3]struct {
		rows  []row
		bytes int
	}
	groups []group
}

// pageCodec has one encoder, whose window is a page. The library's own has one for each core, of 16 MiB each.
type pageCodec struct{ zstd.Codec }

var (
	codec       = new(pageCodec)
	pageEncoder = sync.OnceValues(func() (*compress.Encoder, error) {
		return compress.NewWriter(nil, compress.WithEncoderLevel(compress.SpeedBetterCompression), compress.WithWindowSize(pageBytes),
			compress.WithEncoderConcurrency(1), compress.WithLowerEncoderMem(true), compress.WithZeroFrames(true), compress.WithEncoderCRC(false))
	})
)

func (*pageCodec) Encode(dst, src []byte) ([]byte, error) {
	encoder, err := pageEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(src, dst[:0]), nil
}

// add takes the messages in their order.
func (b *builder) add(msg wire.Message, e *wire.Event) error {
	b.file.add(msg.Offset, msg.Stored)
	b.file.Rows++
	lane := &b.lanes[laneOf(e)]
	if lane.rows, lane.bytes = append(lane.rows, rowOf(msg, e)), lane.bytes+len(msg.Data)+512; lane.bytes < groupBytes {
		return nil
	}
	return b.endGroup(laneOf(e))
}

func (b *builder) endGroup(lane int) error {
	rows, start := b.lanes[lane].rows, b.out.Len()
	if b.lanes[lane].rows, b.lanes[lane].bytes = nil, 0; len(rows) == 0 {
		return nil
	}
	if b.writer == nil {
		b.writer = parquet.NewGenericWriter[row](&b.out, parquet.Compression(codec), parquet.WriteBufferSize(0), parquet.PageBufferSize(pageBytes),
			parquet.DataPageVersion(1), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
			parquet.SkipPageBounds("event"), parquet.SkipPageStatistics("event"), parquet.SkipPageBounds("header"), parquet.SkipPageStatistics("header"),
			parquet.KeyValueMetadata("kubewake.format", strconv.Itoa(Format)))
	}
	if _, err := b.writer.Write(rows); err != nil {
		return err
	}
	if err := b.writer.Flush(); err != nil {
		return err
	}
	g, subjects, hashes := group{segment: segmentFrom(b.out.Bytes(), start)}, map[string]bool{}, map[uint64]bool{}
	for _, r := range rows {
		if g.add(uint64(r.Offset), time.Unix(0, r.Stored)); !subjects[r.Subject] {
			subjects[r.Subject] = true
			for _, hash := range tokenHashes(r.Subject) {
				hashes[hash] = true
			}
		}
	}
	filter := make(bloom.SplitBlockFilter, bloom.NumSplitBlocksOf(int64(len(hashes)+1), 16))
	filter.InsertBulk(slices.Collect(maps.Keys(hashes)))
	g.Tokens = filter.Bytes()
	b.groups = append(b.groups, g)
	return nil
}

// pageBytes is the unit of compression.
const pageBytes = groupBytes

// finish returns the file, which must have a row. It has no name yet.
func (b *builder) finish() (File, []byte, error) {
	for lane := range b.lanes {
		if err := b.endGroup(lane); err != nil {
			return File{}, nil, err
		}
	}
	tail := b.out.Len()
	b.writer.SetKeyValueMetadata(indexKey, string(wire.Encode(b.groups)))
	err := b.writer.Close()
	data := b.out.Bytes()
	b.file.Size, b.file.SHA256, b.file.Tail = int64(len(data)), hashOf(data), segmentFrom(data, tail)
	return b.file, data, err
}
