package event

import "encoding/json"

// Change is one way in which an object differs from the form that was published before.
type Change struct {
	// Path names the field, as in spec.containers[web].image or metadata.labels["example.com/tier"].
	Path string `json:"path"`
	// From is empty for a field that is new, and To for one that was removed.
	From json.RawMessage `json:"from,omitempty"`
	To   json.RawMessage `json:"to,omitempty"`
	// Manager is the tool that owns the field in the new object's managedFields. It is empty where that is not known.
	Manager string `json:"manager,omitempty"`
	// Cut says that From or To was too long. That one is then a string with the start of its text, and ends in "…".
	Cut bool `json:"cut,omitempty"`
}
