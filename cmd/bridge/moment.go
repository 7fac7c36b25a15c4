package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const momentHelp = `TIME is an age (90s, 10m, 2h, 1d), a time of day (14:30, the last one that has passed),
a local date and time (2026-12-25 14:30:05), or RFC 3339 (2026-12-25T14:30:05Z).`

// addMomentFlag gives cmd a flag for a time in the past.
func addMomentFlag(cmd *cobra.Command, at *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*at, err = parsePast(text)
		return err
	})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions))
}

func parsePast(text string) (time.Time, error) {
	at, err := parseMoment(text, time.Now())
	// The time may come from a machine whose clock is a little ahead.
	if err == nil && time.Until(at) > time.Minute {
		return at, errors.New("that is in the future")
	}
	return at, err
}

var age = regexp.MustCompile(`^-?(?:(\d{1,4})d)?(\d\S*?)?(?: ago)?$`)

func parseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return at, nil
	}
	for _, layout := range []string{time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, text); err == nil {
			at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), now.Location())
			if at.After(now) {
				at = at.AddDate(0, 0, -1)
			}
			return at, nil
		}
	}
	if parts := age.FindStringSubmatch(text); parts != nil && parts[1]+parts[2] != "" {
		days, _ := strconv.Atoi(parts[1])
		if rest, err := time.ParseDuration("0s" + parts[2]); err == nil {
			return now.Add(-time.Duration(days) * 24 * time.Hour).Add(-rest), nil
		}
	}
	return time.Time{}, errors.New("use an age such as 10m, or a time such as 14:30 or 2026-12-25T14:30:05Z")
}
