package config

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Each parser here turns a scalar's text into its value. An error gives the cause and the fix.

func parseText(text string) (string, error) { return text, nil }

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is no boolean; write true or false", show(text))
}

func parseIntIn(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSuffix(strings.ReplaceAll(text, "_", ""), ".0"))
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("%s will not do; write a whole number from %d to %d, in digits only", show(text), low, high)
		}
		return n, nil
	}
}

func parseOneOf[V ~string](choices ...string) func(string) (V, error) {
	return func(text string) (V, error) {
		if lower := strings.ToLower(text); slices.Contains(choices, lower) {
			return V(lower), nil
		}
		return "", fmt.Errorf("%s is unknown; write %s", show(text), join(choices, "or"))
	}
}

var (
	amount        = regexp.MustCompile(`^(\d+(?:\.\d+)?(?:[eE]\+?\d{1,2})?) *([A-Za-z]*) *`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour, "days": 24 * time.Hour,
		"w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour, "weeks": 7 * 24 * time.Hour,
	}
)

// scale multiplies a number that matched amount by its unit. It returns false on overflow.
func scale(number string, unit int64) (int64, bool) {
	r, _ := new(big.Rat).SetString(number) // Whatever amount matches is a valid number.
	r.Mul(r, new(big.Rat).SetInt64(unit))
	whole := new(big.Int).Quo(r.Num(), r.Denom())
	return whole.Int64(), whole.IsInt64()
}

// parseDuration reads Go durations, and days and weeks too. Zero means never.
func parseDuration(text string) (time.Duration, error) {
	if text == "0" || strings.EqualFold(text, "never") {
		return 0, nil
	}
	var total time.Duration
	for rest, first := text, true; first || rest != ""; first = false {
		m := amount.FindStringSubmatch(rest)
		switch {
		case m == nil:
		case m[2] == "" && m[0] == text:
			return 0, fmt.Errorf("%s has no unit; write %[2]ss, %[2]sm, %[2]sh or %[2]sd", show(text), m[1])
		case m[2] == "M":
			return 0, fmt.Errorf("%s could be minutes or months; write m for minutes, or count in days (30d)", show(text))
		case durationUnits[strings.ToLower(m[2])] != 0:
			part, ok := scale(m[1], int64(durationUnits[strings.ToLower(m[2])]))
			if !ok || time.Duration(part) > math.MaxInt64-total {
				return 0, fmt.Errorf("%s is too long; write never", show(text))
			}
			total += time.Duration(part)
			rest = rest[len(m[0]):]
			continue
		}
		return 0, fmt.Errorf("%s is no duration; write a number and a unit, such as 90s, 30m, 24h or 7d, or never", show(text))
	}
	if total > 0 && total < time.Second {
		return 0, fmt.Errorf("%s is too short; write 1s or more", show(text))
	}
	return total, nil
}

// parseSize reads a Kubernetes quantity of bytes. Zero, and NATS's -1, mean no limit.
func parseSize(text string) (int64, error) {
	if text == "-1" {
		return 0, nil
	}
	m := amount.FindStringSubmatch(strings.ReplaceAll(text, "_", ""))
	malformed := fmt.Errorf("%s is no size; write bytes, or a quantity such as 500Mi or 10Gi, or 0 for no limit", show(text))
	if m == nil || m[0] != strings.ReplaceAll(text, "_", "") {
		return 0, malformed
	}
	unit := int64(1)
	if suffix := strings.ToUpper(m[2]); suffix != "" && suffix != "B" {
		power := strings.IndexByte("KMGTP", suffix[0]) + 1
		switch rest := suffix[1:]; {
		case power == 0:
			return 0, malformed
		case rest == "I" || rest == "IB":
			unit = 1 << (10 * power)
		case rest == "B" || m[2] == "m":
			// NATS counts a GB in powers of 1,024 and most others in powers of 1,000; to Kubernetes, m is milli.
			return 0, fmt.Errorf("%s is ambiguous; write %[2]si for powers of 1,024 or %[2]s for powers of 1,000", show(text), m[1]+suffix[:1])
		case rest == "":
			unit = int64(math.Pow10(3 * power))
		default:
			return 0, malformed
		}
	}
	size, ok := scale(m[1], unit)
	switch {
	case !ok:
		return 0, fmt.Errorf("%s is too large; write 0 for no limit", show(text))
	case size < 1<<10 && strings.Trim(m[1], "0.") != "":
		return 0, fmt.Errorf("%s is less than one message; add a unit, such as %sGi", show(text), m[1])
	}
	return size, nil
}

const maxTokenLength = 128

var (
	token      = regexp.MustCompile(`^[a-z0-9-]+$`)
	notInToken = regexp.MustCompile(`[^a-z0-9-]+`)
)

// ParseToken reads a name that becomes a subject token unescaped.
func ParseToken(text string) (string, error) {
	switch {
	case len(text) > maxTokenLength:
		return "", fmt.Errorf("too long; use at most %d characters", maxTokenLength)
	case token.MatchString(text):
		return text, nil
	}
	like := strings.Trim(notInToken.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if like == "" || show(text) != strconv.Quote(text) {
		return "", errors.New("becomes a subject token; write a name of a-z, 0-9 and -")
	}
	return "", fmt.Errorf("%s becomes a subject token, which holds only a-z, 0-9 and -; write %s", show(text), like)
}

// optional lets a parser's value be empty.
func optional(parse func(string) (string, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return parse(text)
	}
}

func parseNamespace(text string) (string, error) {
	switch {
	case strings.Contains(text, "*"):
		return "", errors.New("namespaces have no wildcards; name each one, or use namespaceSelector, or leave the key out")
	case strings.HasPrefix(text, "!"):
		return "", errors.New("a namespace has no sign; remove the !, and put those to leave out under excludeNamespaces")
	case validation.IsDNS1123Label(text) != nil:
		return "", fmt.Errorf("%s is no namespace name; use at most 63 of a-z, 0-9 and -, with no - at either end", show(text))
	}
	return text, nil
}

// parseNATSName reads a stream's or a domain's name.
func parseNATSName(text string) (string, error) {
	if len(text) > 255 || strings.ContainsAny(text, `.*>/\`) || strings.ContainsFunc(text, blank) {
		return "", fmt.Errorf(`NATS refuses %s as a name; use at most 255 characters, with no space and none of . * > / \`, show(text))
	}
	return text, nil
}

func parseInboxPrefix(text string) (string, error) {
	if strings.ContainsAny(text, "*>") || strings.ContainsFunc(text, blank) || slices.Contains(strings.Split(text, "."), "") {
		return "", fmt.Errorf("%s is no subject prefix; write one such as _INBOX_kubewake, with no wildcard, space or dot at the end", show(text))
	}
	return text, nil
}

func blank(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }

func parseListen(text string) (string, error) {
	if text != "" && validPort(text) {
		return "", fmt.Errorf(`%s has no host; write "127.0.0.1:%[2]s" for this machine only, or ":%[2]s" for every address`, show(text), text)
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || port == "" || !validPort(port) || strings.ContainsAny(host, "/@ ") {
		return "", fmt.Errorf(`%s is no address; write host:port, such as "127.0.0.1:8080"`, show(text))
	}
	return text, nil
}

// parsePath expands "~/", which no shell has done for a value in a file.
func parsePath(text string) (string, error) {
	if strings.Contains(text, "\n") {
		return "", errors.New("wants a file's path, not its content; save the content and name the file")
	}
	rest, ok := strings.CutPrefix(text, "~/")
	if !ok {
		return text, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("starts with ~/ and there is no home directory; write the whole path")
	}
	return filepath.Join(home, rest), nil
}

func parseDir(text string) (string, error) {
	if text == "" {
		return "", errors.New("is empty; name a directory, such as ./data")
	}
	return parsePath(text)
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return port == "" || err == nil
}

// CheckNATSName refuses a name from the command line that no stream or domain can have.
func CheckNATSName(text string) error {
	if text == "" {
		return errors.New("the name is empty")
	}
	_, err := parseNATSName(text)
	return err
}
