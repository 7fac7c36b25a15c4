package main

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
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
	for _, text := range []string{"", "10", "d", "-", "yesterday", "25:00", "2026-13-01", "99999999h", "12/01/2026 10:00", "2:30 PM", "179820900"} {
		if at, err := parseMoment(text, now); err == nil {
			t.Errorf("%q was read as %s", text, at)
		}
	}
}

func TestPastedTimes(t *testing.T) {
	want := time.Date(2026, 12, 25, 14, 30, 5, 0, time.UTC)
	for _, text := range []string{
		"1798209005", "1798209005000", "1798209005000000000", "1798209005.0", `"2026-12-25T14:30:05Z"`, "2026-12-25T14:30:05z",
		"2026-12-25 14:30:05 +0000 UTC", "2026-12-25 15:30:05 +0100 CET m=+0.01", "2026-12-25 14:30:05 UTC", "2026-12-25 14:30:05+00", "2026-12-25T20:00:05+0530",
		"Fri, 25 Dec 2026 20:00:05 +0530", "Fri, 25 Dec 2026 14:30:05 GMT", "Fri Dec 25 14:30:05 UTC 2026", "Fri Dec 25 2026 06:30:05 GMT-0800 (Pacific Standard Time)",
		"25/Dec/2026:14:30:05 +0000", "14:30:05 UTC", "now-1h", "now - 60m",
	} {
		if at, err := parseMoment(text, want.Add(time.Hour).In(time.FixedZone("", -7200))); err != nil || !at.Equal(want) {
			t.Errorf("%s: got %s, %v", text, at, err)
		}
	}
	if at, err := parseMoment("1w", want); err != nil || want.Sub(at) != 7*24*time.Hour {
		t.Errorf("a week ago is %s, %v", at, err)
	}
}

func TestATimeThatCanMeanTwoMomentsIsRefusedWithTheFix(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"2026-12-25 14:30:05 IST": "such as +0100", "Fri Dec 25 14:30:05 CST 2026": "CST can mean several zones", "2026-10-25 02:30": "2026-10-25T02:30:00+02:00",
	} {
		if at, err := parseMoment(text, time.Now().In(berlin)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v", text, at, err)
		}
	}
}
