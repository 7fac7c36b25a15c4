package event

import (
	"strconv"
	"strings"
)

const (
	epochDigits   = 13
	counterDigits = 15
)

// Sequence is "<epoch>-<counter>". Compared as a string, a feed's sequence only grows.
type Sequence string

// NewSequence pads an epoch and a counter to their fixed widths.
func NewSequence(epoch, counter uint64) Sequence {
	text := []byte("0000000000000-000000000000000")
	putDigits(text[:epochDigits], epoch)
	putDigits(text[epochDigits+1:], counter)
	return Sequence(text)
}

func putDigits(field []byte, n uint64) {
	for i := len(field) - 1; i >= 0 && n > 0; i, n = i-1, n/10 {
		field[i] = '0' + byte(n%10)
	}
}

// Split returns the epoch and the counter, or false if s is not a sequence.
func (s Sequence) Split() (epoch, counter uint64, ok bool) {
	left, right, _ := strings.Cut(string(s), "-")
	epoch, errEpoch := strconv.ParseUint(left, 10, 64)
	counter, errCounter := strconv.ParseUint(right, 10, 64)
	if errEpoch != nil || errCounter != nil || len(left) != epochDigits || len(right) != counterDigits {
		return 0, 0, false
	}
	return epoch, counter, true
}
