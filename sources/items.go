package sources

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// A page can be far larger than all that the bridge keeps, so its items must be handled as they arrive.
// The dynamic client leaves one way to do that. Its List takes only a context and options, reads the
// response whole, and only then calls the codec, which is told nothing of the request. So the one
// thing of ours that sees a body in flight is the transport, and the one thing that reaches it from the
// caller is the context. fetchPage puts a visitor there, itemTransport hands it the items, and the
// codec gets what is left. No other code knows of this, and decodePage refuses items that nobody visited.

type itemVisitorKey struct{}

// withItemVisitor makes a list request hand its items to visit, which must not keep them.
func withItemVisitor(ctx context.Context, visit func(object []byte) error) context.Context {
	return context.WithValue(ctx, itemVisitorKey{}, visit)
}

type itemTransport struct{ next http.RoundTripper }

func (t itemTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") != "" {
		// client-go keeps the header's delay only if it cannot read the body as a Status.
		response.Header.Set("Content-Type", "text/plain")
	}
	visit, isList := request.Context().Value(itemVisitorKey{}).(func([]byte) error)
	if err != nil || !isList || response.StatusCode != http.StatusOK {
		return response, err
	}
	body := response.Body
	defer body.Close()
	rest, err := takeItems(body, visit)
	if err != nil {
		return nil, err
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(rest)), int64(len(rest))
	return response, nil
}

// takeItems visits a list's items, and returns the list without them.
func takeItems(body io.Reader, visit func([]byte) error) ([]byte, error) {
	var rest []byte
	outer := frameReader{in: bufio.NewReaderSize(body, busyBuffer)}
	for {
		c, err := outer.in.ReadByte()
		if errors.Is(err, io.EOF) {
			return rest, nil
		}
		if err != nil {
			return nil, err
		}
		rest = append(rest, c)
		outer.scan(rest[len(rest)-1:])
		if c == '[' && outer.depth == 1 && !outer.inString && endsAtItems(rest[:len(rest)-1]) {
			if err := eachItem(outer.in, visit); err != nil {
				return nil, err
			}
			rest = append(rest, ']')
		}
	}
}

// endsAtItems reports whether the next value of an unfinished JSON object is its "items".
func endsAtItems(text []byte) bool {
	const mark = "-0.0"
	finished := string(text) + mark + "}"
	items := gjson.Get(finished, "items")
	return items.Raw == mark && items.Index == len(text)
}

// eachItem reads an array of objects, from after its opening bracket.
func eachItem(in *bufio.Reader, visit func([]byte) error) error {
	objects := frameReader{in: in}
	var object []byte
	for expected := "{]"; ; {
		c, err := in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case c == ' ', c == '\n', c == '\r', c == '\t':
			continue
		case strings.IndexByte(expected, c) < 0:
			return errNotJSON
		case c == ']':
			return nil
		case c == ',':
			expected = "{"
			continue
		}
		_ = in.UnreadByte() // it was just read
		if object, err = objects.appendFrame(object[:0]); err != nil {
			return err
		}
		if !gjson.ValidBytes(object) {
			return errNotJSON
		}
		if err := visit(object); err != nil {
			return err
		}
		expected = ",]"
	}
}
