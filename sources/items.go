package sources

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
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
	d, rest, taken := newDecoder(bufio.NewReaderSize(body, busyBuffer)), []byte("{"), false
	err := eachMember(d, func(name string) error {
		if len(rest) > 1 {
			rest = append(rest, ',')
		}
		rest, _ = jsontext.AppendQuote(rest, name) // it replaces what is not UTF-8
		if rest = append(rest, ':'); name == "items" && !taken && d.PeekKind() == '[' {
			rest, taken = append(rest, "[]"...), true
			return eachItem(d, visit)
		}
		value, err := d.ReadValue()
		rest = append(rest, value...)
		return readError(err)
	})
	if err != nil {
		return nil, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(readError(err), errNotJSON)
	}
	return append(rest, '}'), nil
}

// eachItem reads an array of objects.
func eachItem(d *jsontext.Decoder, visit func([]byte) error) error {
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() == '{' {
		var object jsontext.Value
		if object, err = d.ReadValue(); err == nil {
			if err := visit(object); err != nil {
				return err
			}
		}
	}
	if err != nil {
		return readError(err)
	}
	if end, err := d.ReadToken(); err != nil || end.Kind() != ']' {
		return cmp.Or(readError(err), errNotJSON)
	}
	return nil
}
