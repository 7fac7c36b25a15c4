package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// JSONList writes what [JSON] would if the struct head had a last field with a list, and holds one item at a time.
// items calls write with each, as [JSONLine] encodes it.
func JSONList[T any](w io.Writer, head T, field string, items func(write func(item []byte) error) error) error {
	var out bytes.Buffer
	if err := JSON(&out, head); err != nil {
		return err
	}
	out.Truncate(out.Len() - len("\n}\n"))
	fmt.Fprintf(&out, ",\n  %q: [", field)
	separator, end := "\n    ", "]\n}\n"
	err := items(func(item []byte) error {
		out.WriteString(separator)
		separator, end = ",\n    ", "\n  ]\n}\n"
		if err := json.Indent(&out, bytes.TrimSpace(item), "    ", "  "); err != nil {
			return err
		}
		_, err := out.WriteTo(w)
		return err
	})
	if err != nil {
		return err
	}
	out.WriteString(end)
	_, err = out.WriteTo(w)
	return err
}
