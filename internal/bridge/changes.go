package bridge

import (
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
)

// explainChanges is [pipeline.FeedOptions.Changes] for a source that asks for them.
func explainChanges(data *event.ObjectData, earlier, managedFields []byte) {
	if earlier == nil {
		data.Managers = change.Owners(managedFields)
		return
	}
	changes := change.Attributed(earlier, data.Object, managedFields)
	data.Managers = change.Managers(changes)
	data.Changes, data.ChangesOmitted = change.Cap(changes)
}
