package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Attribution configures the admission webhook that learns who makes each change. It is off if Listen is empty.
type Attribution struct {
	Listen string
	// Either Service or URL says how the API server reaches it.
	Service                              Service
	URL                                  string
	CertFile, KeyFile, CAFile, TokenFile string
}

// Service is a Kubernetes Service.
type Service struct {
	Namespace, Name string
	Port            int
}

// The API server takes only a DNS name as the path of a Service.
var (
	serviceToken = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{10,61}[a-z0-9]$|^[a-z0-9]{12,253}$`)
	urlToken     = regexp.MustCompile(`^[\w.~=+-]{12,253}$`)
)

// Token reads the webhook's token.
func (a Attribution) Token() (string, error) {
	content, err := ReadFile(a.TokenFile)
	if err != nil {
		return "", fmt.Errorf("attribution.tokenFile: %w", err)
	}
	token := strings.TrimSpace(string(content))
	if !serviceToken.MatchString(token) && (a.URL == "" || !urlToken.MatchString(token)) {
		return "", errors.New("attribution.tokenFile must hold 12 or more lower-case letters and digits, and nothing else; make one with `openssl rand -hex 24`")
	}
	return token, nil
}

func parseWebhookURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	switch {
	case err != nil || u.Scheme != "https" || u.Hostname() == "" || !validPort(u.Port()) || u.String() != "https://"+u.Host:
		return "", errors.New("must be https://host:port and no more, since the token is the path")
	case slices.Contains(strings.Split(strings.ToLower(u.Hostname()), ".")[1:], "svc"):
		return "", errors.New("names a Service, which an API server cannot resolve; set attribution.service: {namespace, name, port} instead")
	}
	return u.String(), nil
}

func checkAttribution(a Attribution, rule func(broken bool, key, other, message string)) {
	on, byService := a.Listen != "", a.Service.Name != "" || a.Service.Namespace != ""
	for _, file := range []keyValue{{"attribution.certFile", a.CertFile}, {"attribution.keyFile", a.KeyFile}, {"attribution.tokenFile", a.TokenFile}} {
		rule(on && file.value == "", "attribution.listen", file.key, "needs "+file.key+" too")
	}
	rule(on && !byService && a.URL == "", "attribution.listen", "attribution.url", "the API server must be told where that is; set attribution.service or attribution.url")
	rule(byService && a.URL != "", "attribution.url", "", "attribution.service is set too; keep one")
	rule(byService && a.Service.Name == "", "attribution.service.namespace", "attribution.service.name", "needs attribution.service.name too")
	rule(byService && a.Service.Namespace == "", "attribution.service.name", "attribution.service.namespace", "needs attribution.service.namespace too")
	rule(!on && a.TokenFile != "", "attribution.tokenFile", "attribution.listen", "nothing would listen for reviews; set attribution.listen, such as :8443")
}
