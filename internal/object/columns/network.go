package columns

import (
	"cmp"
	"slices"
)

func serviceColumns() []column {
	return []column{
		name(),
		text("Type", "How the service is exposed.", stringAt("spec.type")),
		text("Cluster-IP", "Its address inside the cluster.", stringOr("spec.clusterIP", none)),
		text("External-IP", "Its addresses outside the cluster.", serviceAddresses),
		text("Port(s)", "Each port, with its node port and protocol.", servicePorts),
		age(), podSelector(labelsAt("spec.selector")),
	}
}

func serviceAddresses(o *object) string {
	given := o.texts("spec.externalIPs")
	switch o.str("spec.type") {
	case "ClusterIP", "NodePort":
		return cmp.Or(commas(given), none)
	case "LoadBalancer":
		return cmp.Or(commas(slices.Concat(balancers(o), given)), "<pending>")
	case "ExternalName":
		return o.str("spec.externalName")
	}
	return unknown
}

func servicePorts(o *object) string {
	var all []string
	for _, port := range o.get("spec.ports").Array() {
		numbers := port.Get("port").String()
		if node := port.Get("nodePort"); node.Int() > 0 {
			numbers += ":" + node.String()
		}
		all = append(all, numbers+"/"+port.Get("protocol").Str)
	}
	return cmp.Or(commas(all), none)
}

func balancers(o *object) []string {
	var all []string
	for _, entry := range o.get("status.loadBalancer.ingress").Array() {
		all = append(all, cmp.Or(entry.Get("ip").Str, entry.Get("hostname").Str))
	}
	return distinct(all)
}

func ingressColumns() []column {
	return []column{
		name(),
		text("Class", "The class of the controller that serves it.", stringOr("spec.ingressClassName", none)),
		text("Hosts", "The hosts that its rules name.", ingressHosts),
		text("Address", "Where its load balancer is reached.", func(o *object) string { return commas(balancers(o)) }),
		text("Ports", "The ports that it answers on.", func(o *object) string {
			if o.get("spec.tls.#").Int() > 0 {
				return "80, 443"
			}
			return "80"
		}),
		age(),
	}
}

func ingressHosts(o *object) string {
	const most = 3
	rules := o.get("spec.rules").Array()
	var hosts []string
	for _, rule := range rules {
		// The server counts the rest in rules, also those that name no host.
		if len(hosts) == most {
			return firstFew(hosts, most, len(rules), ",")
		}
		if host := rule.Get("host").Str; host != "" {
			hosts = append(hosts, host)
		}
	}
	return cmp.Or(commas(hosts), "*")
}
