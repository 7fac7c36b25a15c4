package postgres

import "testing"

func TestStorableJSON(t *testing.T) {
	for text, want := range map[string]string{
		`"a\u0000b"`:                  `"a\ufffdb"`,
		`"\\u0000 \\\u0000 \u0001"`:   `"\\u0000 \\\ufffd \u0001"`,
		`"\uD83D\ude00"`:              `"\uD83D\ude00"`,
		`"\ud83d \ude00\ud83d\u0041"`: `"\ufffd \ufffd\ufffd\u0041"`,
		"\"a\xffb\"":                  "\"a\ufffdb\"",
	} {
		if got := storableJSON(text); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
