// Package libpq checks the options in a Postgres URL, so that none is silently ignored.
package libpq

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// pgxKeywords are the connection keywords of libpq that pgx handles.
var pgxKeywords = strings.Fields(`host port dbname user password passfile require_auth channel_binding connect_timeout client_encoding
	options application_name ssl sslmode sslnegotiation sslcert sslkey sslpassword sslcertmode sslrootcert sslsni min_protocol_version
	max_protocol_version krbsrvname service servicefile target_session_attrs`)

// Option is a connection keyword of libpq that pgx would send to the server as a setting.
type Option struct {
	// values matches the values that kubewake honours, and fix says what to do about any other.
	values, fix string
}

const (
	wholeNumber = `\d{1,9}`
	tlsVersion  = `(?i)TLSv1(\.[123])?`
	removeIt    = "remove it"
	noGSSAPI    = "kubewake has no GSSAPI; remove it, and encrypt with sslmode=verify-full"
	noCRL       = "kubewake checks no revocation list; remove it if you can do without"
	usePassword = "remove it, and log in with a password or a client certificate"
)

// Options has all such keywords of Postgres 18. Package postgres applies the values that ask for anything.
var Options = map[string]Option{
	"fallback_application_name": {`.*`, "write it on one line"},
	"keepalives":                {wholeNumber, "write 0 or 1"},
	"keepalives_idle":           {wholeNumber, "write whole seconds"},
	"keepalives_interval":       {wholeNumber, "write whole seconds"},
	"keepalives_count":          {wholeNumber, "write a whole number"},
	"tcp_user_timeout":          {wholeNumber, "write whole milliseconds"},
	"ssl_min_protocol_version":  {tlsVersion, "write TLSv1.2 or TLSv1.3"},
	"ssl_max_protocol_version":  {tlsVersion, "write TLSv1.2 or TLSv1.3"},
	"gssencmode":                {`disable|prefer`, noGSSAPI},
	"gssdelegation":             {`0`, noGSSAPI},
	"gsslib":                    {"", noGSSAPI},
	"sslcompression":            {`0`, removeIt},
	"replication":               {`(?i)0|false|off|no`, removeIt},
	"load_balance_hosts":        {`disable`, "hosts are tried in order; remove it"},
	"requiressl":                {`0`, "write sslmode=require"},
	"hostaddr":                  {"", "write the address as the host"},
	"requirepeer":               {"", "kubewake does not check who owns a socket; remove it if you can do without"},
	"sslcrl":                    {"", noCRL},
	"sslcrldir":                 {"", noCRL},
	"sslkeylogfile":             {"", removeIt},
	"scram_client_key":          {"", usePassword},
	"scram_server_key":          {"", usePassword},
	"oauth_issuer":              {"", usePassword},
	"oauth_client_id":           {"", usePassword},
	"oauth_client_secret":       {"", usePassword},
	"oauth_scope":               {"", usePassword},
}

// CheckOption refuses a value that kubewake would not honour. As in libpq, an empty one asks for the default.
func CheckOption(name, value string) error {
	if option, ok := Options[name]; ok && value != "" && !regexp.MustCompile(`^(?:`+option.values+`)$`).MatchString(value) {
		return fmt.Errorf("sets %s, which kubewake cannot honour as written; %s", name, option.fix)
	}
	return nil
}

// CheckQuery reports every option that would not be honoured. It names only keywords of libpq, since other text could be part of a password.
// A name that libpq does not have is a setting for the server, such as search_path.
func CheckQuery(query string) error {
	var problems []string
	afterPassword := false
	for pair := range strings.SplitSeq(strings.TrimSuffix(query, "&"), "&") {
		if query == "" {
			break
		}
		// Unlike a web form, libpq does not read + as a space.
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, badName := url.PathUnescape(strings.TrimSpace(rawName))
		value, badValue := url.PathUnescape(strings.TrimSpace(rawValue))
		keyword := strings.ToLower(name)
		_, known := Options[keyword]
		known = known || slices.Contains(pgxKeywords, keyword)
		if cmp.Or(badName, badValue) != nil || strings.Count(pair, "=") != 1 || afterPassword && !known {
			return errors.New("has options that can be read in two ways; write name=value&name=value with any password last, and percent-encode each & (%26), = (%3D) and % (%25) in a value")
		}
		afterPassword = afterPassword || strings.HasSuffix(keyword, "password")
		if known && name != keyword {
			problems = append(problems, "has capitals in the option "+keyword+"; write it in lower case")
		} else if err := CheckOption(name, value); err != nil {
			problems = append(problems, err.Error())
		}
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, ". It also "))
	}
	return nil
}
