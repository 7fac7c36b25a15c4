package embedded

import (
	"math/rand/v2"
	"testing"
)

func TestFit(t *testing.T) {
	for name, c := range map[string]struct {
		found volume // in MiB
		want  int64
	}{
		"a new store":                     {volume{capacity: 8000}, 3600},
		"a claim on a larger disk":        {volume{capacity: 500_000, size: 8000}, 3600},
		"a claim that the disk lacks":     {volume{capacity: 8000, size: 500_000}, 3600},
		"a little less is free":           {volume{capacity: 7000, stored: 3600, limit: 3600}, 3600},
		"a little more is free":           {volume{capacity: 9000, stored: 3600, limit: 3600}, 3600},
		"the volume was doubled":          {volume{capacity: 16_000, stored: 3600, limit: 3600}, 7200},
		"others have filled the disk":     {volume{capacity: 2000, stored: 100, limit: 3600}, 900},
		"an upgrade with little stored":   {volume{capacity: 8000, stored: 1000}, 3600},
		"an upgrade at the server's stop": {volume{capacity: 8000, stored: 6000}, 6250},
		"an upgrade beyond the claim":     {volume{capacity: 500_000, size: 8000, stored: 9000}, 9001},
	} {
		v := c.found
		v = volume{capacity: v.capacity * mebibyte, size: v.size * mebibyte, stored: v.stored * mebibyte, limit: v.limit * mebibyte}
		if got, _ := v.fit(); got/mebibyte < c.want || got/mebibyte > c.want+1 {
			t.Errorf("%s: %d MiB, want %d", name, got/mebibyte, c.want)
		}
	}
}

func TestFitKeepsWhatIsStoredAndThenStays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		v := volume{capacity: 16*mebibyte + random.Int64N(1<<(24+random.IntN(16))), others: random.Int64N(2) * routesRoom}
		v.stored = random.Int64N(v.capacity)
		v.limit = random.Int64N(2) * (v.stored + random.Int64N(v.capacity))
		maxBytes, maxStore := v.fit()
		if maxBytes < max(v.stored, 1) || maxBytes > v.capacity+mebibyte || maxStore <= maxBytes+v.others {
			t.Fatalf("%+v gives the stream %d and the server %d", v, maxBytes, maxStore)
		}
		v.stored, v.limit = maxBytes, maxBytes
		if again, _ := v.fit(); again != maxBytes {
			t.Fatalf("the full stream of %+v gets %d at the next start", v, again)
		}
	}
}
