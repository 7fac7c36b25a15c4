package bridge

import (
	"strings"
	"testing"
	"time"
)

func TestOnlyAHashThatStaysIsLasting(t *testing.T) {
	times := strings.Repeat
	for name, c := range map[string]struct {
		// readings has a hash for each second. lasting is each new one that a feed would resync for.
		readings, lasting string
	}{
		"a change":                      {times("a", 60) + times("b", 16), "ab"},
		"a blip":                        {times("a", 60) + times("b", 15) + times("a", 60), "a"},
		"a change that is undone":       {times("a", 600) + times("b", 16) + times("a", 16), "aba"},
		"servers that alternate":        {times("a", 60) + times("ba", 300), "a"},
		"and then agree":                {times("a", 60) + times("bbbaa", 100) + times("b", 16), "ab"},
		"long turns stop counting":      {times(times("a", 40)+times("b", 40), 20), "abab"},
		"until one of them is the last": {times(times("a", 40)+times("b", 40), 20) + times("a", 81), "ababa"},
	} {
		var s hashHistory
		got, now := "", time.Now()
		for _, hash := range strings.Split(c.readings, "") {
			now = now.Add(time.Second)
			if s.see(hash, now) && !strings.HasSuffix(got, hash) {
				got += hash
			}
		}
		if got != c.lasting {
			t.Errorf("%s: lasting were %q, want %q", name, got, c.lasting)
		}
	}
}
