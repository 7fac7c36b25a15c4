package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Rate is a number of requests in a time. The zero value is no limit.
type Rate struct {
	Requests int
	Per      time.Duration
}

// Interval is the time between evenly spaced requests, or zero for no limit.
func (r Rate) Interval() time.Duration { return r.Per / time.Duration(max(r.Requests, 1)) }

// String gives the rate as the file takes it, or "" for no limit.
func (r Rate) String() string {
	if r.Requests == 0 {
		return ""
	}
	per := r.Per.String()
	if unit, ok := map[time.Duration]string{time.Second: "s", time.Minute: "m", time.Hour: "h"}[r.Per]; ok {
		per = unit
	}
	return fmt.Sprintf("%d/%s", r.Requests, per)
}

var rateForm = regexp.MustCompile(`^([1-9]\d{0,8}) *(?:/| per ) *(\d*)(.+)$`)

// parseRate reads 2/s, 100/m and 25/5m.
func parseRate(text string) (Rate, error) {
	if m := rateForm.FindStringSubmatch(text); m != nil {
		requests, _ := strconv.Atoi(m[1]) // It has at most nine digits.
		if per, err := parseDuration(cmp.Or(m[2], "1") + strings.TrimSpace(m[3])); err == nil && per > 0 {
			return Rate{Requests: requests, Per: per}, nil
		}
	}
	return Rate{}, fmt.Errorf("%s is no rate; write a whole number of requests and a time, such as 2/s, 100/m or 25/5m, or remove the key for no limit", show(text))
}
