package config

import (
	"errors"
	"net/url"
	"strings"
)

// ParseHTTPURL reads a receiver's URL. Its errors repeat no part of it.
func ParseHTTPURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || !validPort(u.Port()) || strings.ContainsFunc(text, blank) {
		return nil, errors.New("is no HTTP URL; write one that starts with https:// or http://, and has a host and no spaces")
	}
	return u, nil
}

// ParsePostgresURL reads a database's URL. Its errors repeat no part of it.
func ParsePostgresURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	// With a / or # in a password, its first half would pass for the host, and be shown.
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || strings.Contains(u.Path+u.Fragment, "@") {
		return nil, errors.New("is no Postgres URL; write postgres://user:password@host:5432/database, with punctuation in the password percent-encoded")
	}
	return u, nil
}
