package change

import "github.com/kubewake/kubewake/event"

// Fields returns each value of an object that has none inside it, in the object's order, as a change that sets it.
func Fields(object []byte) []event.Change { return appendFields(nil, nil, trim(object)) }

func appendFields(fields []event.Change, path []byte, value string) []event.Change {
	var inside []pair
	if isMap(value) {
		inside = pairFields("", value)
	} else if isList(value) {
		inside, _ = pairItems("", value)
	}
	if len(inside) == 0 {
		return append(fields, event.Change{Path: string(path), To: bytesOf(value)})
	}
	for _, p := range inside {
		fields = appendFields(fields, appendStep(path, p.Step), p.after)
	}
	return fields
}
