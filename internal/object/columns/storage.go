package columns

import (
	"slices"

	"github.com/tidwall/gjson"
)

func configMapColumns() []column {
	return []column{name(), integerAsString("Data", "The number of keys.", keysIn("data", "binaryData")), age()}
}

// secretColumns are right for a redacted Secret too, which keeps its keys.
func secretColumns() []column {
	return []column{name(), text("Type", "What the Secret is for.", stringAt("type")), integerAsString("Data", "The number of keys.", keysIn("data")), age()}
}

func keysIn(paths ...string) func(*object) int64 {
	return func(o *object) (n int64) {
		for _, path := range paths {
			if keys := o.get(path); keys.IsObject() {
				keys.ForEach(func(_, _ gjson.Result) bool { n++; return true })
			}
		}
		return n
	}
}

func volumeColumns() []column {
	return []column{
		name(),
		text("Capacity", "The volume's size.", stringOr("spec.capacity.storage", "0")),
		text("Access Modes", "The ways in which it can be mounted.", accessModes("spec.accessModes")),
		text("Reclaim Policy", "What becomes of it once its claim is gone.", stringAt("spec.persistentVolumeReclaimPolicy")),
		storagePhase(),
		text("Claim", "The claim that it is bound to or kept for.", func(o *object) string {
			if !o.get("spec.claimRef").IsObject() {
				return ""
			}
			return o.str("spec.claimRef.namespace") + "/" + o.str("spec.claimRef.name")
		}),
		storageClass(), attributesClass(),
		text("Reason", "Why it has failed.", stringAt("status.reason")),
		age(), volumeMode(),
	}
}

func claimColumns() []column {
	ifBound := func(read func(*object) string) func(*object) string {
		return func(o *object) string {
			if o.str("spec.volumeName") == "" {
				return ""
			}
			return read(o)
		}
	}
	return []column{
		name(), storagePhase(),
		text("Volume", "The volume that it is bound to.", stringAt("spec.volumeName")),
		text("Capacity", "That volume's size.", ifBound(stringOr("status.capacity.storage", "0"))),
		text("Access Modes", "The ways in which that volume can be mounted.", ifBound(accessModes("status.accessModes"))),
		storageClass(), attributesClass(), age(), volumeMode(),
	}
}

func storagePhase() column {
	return text("Status", "Its phase, unless it is being deleted.", func(o *object) string {
		if o.deleting() {
			return "Terminating"
		}
		return o.str("status.phase")
	})
}

func storageClass() column {
	return text("StorageClass", "Its class of storage.", func(o *object) string {
		// The annotation is older than the field, and wins even if it is empty.
		if old := o.get(`metadata.annotations.volume\.beta\.kubernetes\.io/storage-class`); old.Exists() {
			return old.Str
		}
		return o.str("spec.storageClassName")
	})
}

func attributesClass() column {
	return text("VolumeAttributesClass", "The class of its settings that can change.", func(o *object) string {
		if class := o.get("spec.volumeAttributesClassName"); class.Type == gjson.String {
			return class.Str
		}
		return unset
	})
}

func volumeMode() column {
	return text("VolumeMode", "Whether it is a file system or a block device.", stringOr("spec.volumeMode", unset)).wide()
}

func accessModes(path string) func(*object) string {
	return func(o *object) string {
		has := o.texts(path)
		var short []string
		for _, mode := range [][2]string{{"ReadWriteOnce", "RWO"}, {"ReadOnlyMany", "ROX"}, {"ReadWriteMany", "RWX"}, {"ReadWriteOncePod", "RWOP"}} {
			if slices.Contains(has, mode[0]) {
				short = append(short, mode[1])
			}
		}
		return commas(short)
	}
}
