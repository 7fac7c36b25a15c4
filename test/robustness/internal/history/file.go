package history

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

// Save writes the history as gzipped JSON.
func (h *History) Save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	zip := gzip.NewWriter(file)
	return errors.Join(json.NewEncoder(zip).Encode(h), zip.Close(), file.Close())
}

// Load reads what [History.Save] wrote.
func Load(path string) (*History, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var h History
	zip, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(zip).Decode(&h)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a saved history: %w", path, err)
	}
	return &h, nil
}
