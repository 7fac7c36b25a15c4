package columns

import (
	"cmp"
	"strings"
)

func namespaceColumns() []column {
	return []column{name(), text("Status", "Whether the namespace is in use or being deleted.", stringAt("status.phase")), age()}
}

func nodeColumns() []column {
	return []column{
		name(),
		text("Status", "Whether the node is ready, and whether it is cordoned.", nodeStatus),
		text("Roles", "The roles that its labels give it.", nodeRoles),
		age(),
		text("Version", "The kubelet's version.", stringAt("status.nodeInfo.kubeletVersion")),
		text("Internal-IP", "Its first address inside the cluster.", stringOr(`status.addresses.#(type=="InternalIP").address`, none)).wide(),
		text("External-IP", "Its first address outside the cluster.", stringOr(`status.addresses.#(type=="ExternalIP").address`, none)).wide(),
		text("OS-Image", "Its operating system.", stringOr("status.nodeInfo.osImage", unknown)).wide(),
		text("Kernel-Version", "Its kernel, and the processor's architecture.", nodeKernel).wide(),
		text("Container-Runtime", "What runs its containers.", stringOr("status.nodeInfo.containerRuntimeVersion", unknown)).wide(),
	}
}

func nodeStatus(o *object) string {
	status := "Unknown"
	if o.holds("Ready") {
		status = "Ready"
	} else if o.condition("Ready").Exists() {
		status = "NotReady"
	}
	if o.get("spec.unschedulable").Bool() {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeKernel(o *object) string {
	kernel := cmp.Or(o.str("status.nodeInfo.kernelVersion"), unknown)
	if architecture := o.str("status.nodeInfo.architecture"); architecture != "" {
		return kernel + " (" + architecture + ")"
	}
	return kernel
}

func nodeRoles(o *object) string {
	var roles []string
	for key, value := range o.get("metadata.labels").ForEach {
		if role, ok := strings.CutPrefix(key.Str, "node-role.kubernetes.io/"); ok {
			roles = append(roles, role)
		} else if key.Str == "kubernetes.io/role" {
			roles = append(roles, value.Str)
		}
	}
	return cmp.Or(commas(distinct(roles)), none)
}
