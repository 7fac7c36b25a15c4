package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// PartName returns what follows [event.TokenPart] in the name of a large event's nth part, from 1.
func PartName(parts *event.Parts, n int) string { return parts.SHA256[:16] + "-" + strconv.Itoa(n) }

// PartNames returns the names of all parts of an event, given that of its last.
func PartNames(last string) (names []string) {
	stem := strings.TrimRight(last, "0123456789")
	count, _ := strconv.ParseUint(last[len(stem):], 10, 16)
	for n := range int(count) {
		names = append(names, stem+strconv.Itoa(n+1))
	}
	return names
}

var partName = regexp.MustCompile(`^[a-z0-9-]+$`)

// Join replaces the data of a large event by its joined parts. piece returns the piece on a subject, or nil.
// If one is missing or damaged, Join leaves the event as it is and reports false.
func (e *Event) Join(piece func(subject string) ([]byte, error)) (bool, error) {
	stem := e.Address[:strings.LastIndexByte(e.Address, '.')+1] + event.TokenPart
	var data []byte
	for _, subject := range e.Parts.Subjects {
		// The subject comes from a message's body, so it must not lead outside the object's own namespace.
		if rest, ok := strings.CutPrefix(subject, stem); !ok || !partName.MatchString(rest) {
			return false, nil
		}
		next, err := piece(subject)
		if next == nil || err != nil {
			return false, err
		}
		data = append(data, next...)
	}
	var whole event.ObjectData
	if sum := sha256.Sum256(data); hex.EncodeToString(sum[:]) != e.Parts.SHA256 || !readObjectData(data, &whole) {
		return false, nil
	}
	e.Data, e.ObjectData, e.Key.Name = data, whole, whole.Ref.Name
	return true, nil
}

// Piece returns a part's piece, or nil if the message is no part.
func Piece(msg Message) []byte {
	if part, err := Parse(msg); err == nil {
		return part.DataBase64
	}
	return nil
}
