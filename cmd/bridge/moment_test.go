package main

import (
	"testing"
	"time"
)

func TestParseMoment(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90s": "03-10 11:58:30", "1h30m": "03-10 10:30:00", "2d": "03-08 12:00:00", "1d12h": "03-09 00:00:00",
		"-10m": "03-10 11:50:00", "10m ago": "03-10 11:50:00", "500ms": "03-10 11:59:59.5",
		"11:30": "03-10 11:30:00", "12:30": "03-09 12:30:00", "09:15:07.481": "03-10 09:15:07.481",
		"2026-03-01": "03-01 00:00:00", "2026-03-01 08:00": "03-01 08:00:00", "2026-03-01T08:00:05": "03-01 08:00:05",
		"2026-03-01T08:00:05.25Z": "03-01 09:00:05.25", "2026-03-01 08:00:05-01:00": "03-01 10:00:05",
	} {
		at, err := parseMoment(text, now)
		if got := at.In(now.Location()).Format("01-02 15:04:05.999"); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "10", "d", "-", "yesterday", "25:00", "2026-13-01", "1w", "99999999h"} {
		if at, err := parseMoment(text, now); err == nil {
			t.Errorf("%q was read as %s", text, at)
		}
	}
}
