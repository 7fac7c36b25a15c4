package config

import (
	"net/url"
	"strings"
	"testing"
)

// hosts returns all that would be shown of a URL of any kind.
func hosts(text string) (string, error) {
	var u *url.URL
	var err error
	switch {
	case strings.HasPrefix(text, "http"):
		u, err = ParseHTTPURL(text)
	case strings.HasPrefix(strings.ToLower(text), "postgres"):
		u, err = ParsePostgresURL(text)
	default:
		servers, err := ParseNATSURLs(text)
		var all []string
		for _, server := range servers {
			all = append(all, server.Host)
		}
		return strings.Join(all, " "), err
	}
	if err != nil {
		return "", err
	}
	return u.Host, nil
}

// Each login of up to four pieces, with any punctuation between them, is refused or leaves the host as it is.
func TestNoPartOfALoginPassesForTheHost(t *testing.T) {
	t.Parallel()
	logins := []string{"Head", "Head:", "Head:12", "Head.x:12"}
	for range 3 {
		for _, login := range logins {
			for _, mark := range "@?#/,:%&=" {
				logins = append(logins, login+string(mark)+"Tail", login+string(mark)+"34")
			}
		}
	}
	for _, scheme := range []string{"postgres://", "https://", "nats://", ""} {
		for _, login := range logins {
			text := scheme + login + "@db.test:5432/x"
			if host, err := hosts(text); err == nil && host != "db.test:5432" {
				t.Fatalf("%s has the host %s", text, host)
			} else if err != nil && (strings.Contains(err.Error(), "Head") || strings.Contains(err.Error(), "Tail") || !strings.Contains(err.Error(), "%40")) {
				t.Fatalf("%s: %v", text, err)
			}
		}
	}
}

func TestURLsWithOneReading(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"https://acme.webhook.office.com/webhookb2/a-1@b-2/IncomingWebhook/c/d": "acme.webhook.office.com",
		"https://a.logic.azure.com:443/workflows?to=a@b.test":                   "a.logic.azure.com:443",
		"http://127.0.0.1:8080/a@b":                                             "127.0.0.1:8080",
		"http://[::1]:8080/a@b":                                                 "[::1]:8080",
		"https://u:a%40b@receiver:8080/c%40d":                                   "receiver:8080",
		"postgres://u%40v:a:b,c%3F@h1:1,h2:2/db?search_path=x&password=a%26b":   "h1:1,h2:2",
		"postgresql:///db?host=/run/postgresql":                                 "",
		"nats://u:a@h1:1, tls://v:b@h2:2":                                       "h1:1 h2:2",
		"u:a@h1:1,u:a@h2:2,h3":                                                  "h1:1 h2:2 h3",
	} {
		if got, err := hosts(text); err != nil || got != want {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func TestPostgresOptionsAreHonouredOrNamed(t *testing.T) {
	t.Parallel()
	for query, want := range map[string]string{
		"keepalives=1&keepalives_idle=30&gssencmode=disable&sslcrl=&": "",
		"gssencmode=require":                            "sets gssencmode",
		"sslcrl=hunter2&hostaddr=10.0.0.1":              "It also sets hostaddr",
		"requiressl=1":                                  "write sslmode=require",
		"keepalives_idle=hunter2":                       "write whole seconds",
		"ssl%5Fmin_protocol_version=hunter2":            "write TLSv1.2",
		"oauth_client_secret=hunter2":                   "sets oauth_client_secret",
		"sslMode=require":                               "capitals in the option sslmode",
		"password=a&hunter2=b":                          "two ways",
		"password=a&hunter2":                            "two ways",
		"password=hunter2&ssl=true&sslmode=verify-full": "",
	} {
		_, err := ParsePostgresURL("postgres://db.test/db?" + query)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
}
