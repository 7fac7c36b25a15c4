package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const momentHelp = `TIME is an age (90s, 10m, 2h, 1d, now-1w), a time of day (14:30, the last one that has passed), a local
date and time (2026-12-25 14:30:05), one with a zone (2026-12-25T14:30:05Z), or a Unix time (1798209005).`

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

var (
	age      = regexp.MustCompile(`^(?:now ?)?-? ?(?:(\d{1,3})w)?(?:(\d{1,4})d)?(\d\S*?)?(?: ago)?$`)
	unixTime = regexp.MustCompile(`^(\d{10})(?:\.(\d{1,9})|(\d{3}|\d{6}|\d{9}))?$`)
	// zone matches an offset, which Go follows with a name and its monotonic clock, or a zone's name. date(1) puts that before the year.
	zone = regexp.MustCompile(`(?i)(:\d\d(?:[.,]\d+)?) ?(?:(?:GMT|UTC)?([+-]\d\d):?(\d\d)?(?: \(.*\)| [a-z]+| [+-]\d+)?|([a-z]{1,5}))(?: m=\S+)?( \d{4})?$`)
)

// dateLayouts are the forms in which tools print a date and a time, without the zone.
var dateLayouts = []string{
	time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly, "2006/01/02 15:04:05",
	"Mon, 2 Jan 2006 15:04:05", "2 Jan 2006 15:04:05", "Mon Jan 2 15:04:05 2006", "Mon Jan 2 2006 15:04:05", "Mon 2006-01-02 15:04:05", "02/Jan/2006:15:04:05",
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(strings.Trim(strings.TrimSpace(text), `"'`)), " ")
	if parts := unixTime.FindStringSubmatch(text); parts != nil {
		seconds, _ := strconv.ParseInt(parts[1], 10, 64)
		nanos, _ := strconv.ParseInt((parts[2] + parts[3] + "000000000")[:9], 10, 64)
		return time.Unix(seconds, nanos), nil
	}
	if parts := age.FindStringSubmatch(text); parts != nil && (parts[1]+parts[2]+parts[3] != "" || text == "now") {
		weeks, _ := strconv.Atoi(parts[1])
		days, _ := strconv.Atoi(parts[2])
		if rest, err := time.ParseDuration("0s" + parts[3]); err == nil {
			return now.Add(-time.Duration(7*weeks+days) * 24 * time.Hour).Add(-rest), nil
		}
	}
	text, location, err := cutZone(text, now.Location())
	if err != nil {
		return time.Time{}, err
	}
	now = now.In(location)
	for _, layout := range slices.Concat(dateLayouts, []string{time.TimeOnly, "15:04"}) {
		wall, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if wall.Year() == 0 { // a time of day
			if wall = wall.AddDate(now.Year(), int(now.Month())-1, now.Day()-1); inLocation(wall, location).After(now) {
				wall = wall.AddDate(0, 0, -1)
			}
		}
		return unambiguous(wall, location)
	}
	return time.Time{}, errors.New("use an age such as 10m, or a time such as 14:30 or 2026-12-25T14:30:05Z")
}

// cutZone takes the zone out of a time, and returns local if it has none.
func cutZone(text string, local *time.Location) (string, *time.Location, error) {
	parts := zone.FindStringSubmatch(text)
	if parts == nil {
		return text, local, nil
	}
	text = strings.TrimSuffix(text, parts[0]) + parts[1] + parts[5]
	switch name := strings.ToUpper(parts[4]); name {
	case "":
		offset, err := time.Parse("-0700", parts[2]+cmp.Or(parts[3], "00"))
		_, seconds := offset.Zone()
		return text, time.FixedZone("", seconds), err
	case "Z", "UTC", "GMT":
		return text, time.UTC, nil
	case "AM", "PM":
		return "", nil, errors.New("use the 24-hour clock, as in 14:30")
	default:
		return "", nil, fmt.Errorf("%s can mean several zones; write its offset in its place, such as +0100 or -0800, or leave it out for local time", name)
	}
}

// inLocation returns the time at which a place's clocks show what wall does in UTC.
func inLocation(wall time.Time, location *time.Location) time.Time {
	return time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), wall.Nanosecond(), location)
}

// unambiguous is inLocation, but refuses a time that the clocks showed twice because they were put back.
func unambiguous(wall time.Time, location *time.Location) (time.Time, error) {
	at := inLocation(wall, location)
	for _, shift := range []time.Duration{-time.Hour, -30 * time.Minute, 30 * time.Minute, time.Hour} {
		if other := at.Add(shift); other.Format(time.DateTime) == at.Format(time.DateTime) {
			return at, fmt.Errorf("the clocks were put back, so that time came twice; write %s or %s", at.Format(time.RFC3339), other.Format(time.RFC3339))
		}
	}
	return at, nil
}
