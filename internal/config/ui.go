package config

import (
	"errors"
	"strings"
)

// UI says where people reach the page.
type UI struct {
	// URL ends in /ui/, or is empty.
	URL string
}

// parsePageURL takes the page's address, or only its server's.
func parsePageURL(text string) (string, error) {
	origin, err := parseOrigin(strings.TrimSuffix(strings.TrimSuffix(text, "/"), "/ui"))
	if err != nil {
		return "", errors.New("must be https://host/ui/ or https://host:port/ui/, and no more")
	}
	return origin + "/ui/", nil
}
