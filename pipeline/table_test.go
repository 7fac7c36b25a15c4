package pipeline

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestTableIsAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var got table
	want := map[string]entry{}
	for range 50_000 {
		key := strings.Repeat("k", random.IntN(3)*150) + strconv.Itoa(random.IntN(2000))
		if random.IntN(4) == 0 {
			got.remove(key)
			delete(want, key)
		} else if random.IntN(2) == 0 {
			e := entry{version: strings.Repeat("v", random.IntN(4)), at: random.Int64(), size: random.Uint32(), list: random.Uint32(), sum: random.Uint32()}
			e.hash[random.IntN(16)] = byte(random.IntN(2))
			got.set(key, e)
			want[key] = e
		}
		e, found := got.get(key)
		if wanted, has := want[key]; e != wanted || found != has || got.count != len(want) {
			t.Fatalf("%s is %+v of %d, want %+v of %d", key, e, got.count, wanted, len(want))
		}
	}
	all := map[string]entry{}
	for r := range got.all {
		all[string(r.key())] = r.entry()
	}
	if !maps.Equal(all, want) {
		t.Errorf("all gives %d entries, and not the %d that were set", len(all), len(want))
	}
}
