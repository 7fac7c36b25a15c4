package config

import (
	"errors"
	"net/url"
	"strings"
	"time"
)

// Archive says where the long past is kept. There is none if URL is empty.
type Archive struct {
	URL string
	// Keep is zero for ever. Every is the longest that a change waits.
	Keep, Every      time.Duration
	Endpoint, Region string
	SecretData       bool
}

// ParseArchiveURL returns an archive's URL without its last slash. Its error does not repeat it, since people put keys there.
func ParseArchiveURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	switch {
	case err != nil || u.Scheme != "s3" && u.Scheme != "file":
		return "", errors.New("must be s3://BUCKET/FOLDER or file:///ABSOLUTE/PATH")
	case u.User != nil || u.RawQuery+u.Fragment != "" || u.Port() != "" || strings.Contains(text, "@") && u.Scheme == "s3":
		return "", errors.New("takes only a bucket and a folder; a server goes in archive.endpoint, and keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case u.Scheme == "s3" && u.Host == "":
		return "", errors.New("names no bucket; write s3://BUCKET/FOLDER")
	case u.Scheme == "file" && (u.Host != "" || u.Path == ""):
		return "", errors.New("needs an absolute path, and so three slashes, as in file:///var/lib/kubewake/archive")
	}
	return u.String(), nil
}

// parseOrigin reads a server's address.
func parseOrigin(text string) (string, error) {
	u, err := ParseHTTPURL(strings.TrimSuffix(text, "/"))
	if err != nil || u.String() != u.Scheme+"://"+u.Host {
		return "", errors.New("must be https://host or https://host:port, and no more")
	}
	return u.String(), nil
}

func parseEvery(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("is too short; write a duration such as 5m")
	}
	return d, err
}
