# The API server's own resources and their other names. Written by `go test ./test/deploy -update`.
apiservices.apiregistration.k8s.io: {clusterScoped: true, names: ["apiservice"]}
certificatesigningrequests.certificates.k8s.io: {clusterScoped: true, names: ["certificatesigningrequest", "csr"]}
clusterrolebindings.rbac.authorization.k8s.io: {clusterScoped: true, names: ["clusterrolebinding"]}
clusterroles.rbac.authorization.k8s.io: {clusterScoped: true, names: ["clusterrole"]}
clustertrustbundles.certificates.k8s.io: {clusterScoped: true, names: ["clustertrustbundle"]}
configmaps: {clusterScoped: false, names: ["configmap", "cm"]}
controllerrevisions.apps: {clusterScoped: false, names: ["controllerrevision"]}
cronjobs.batch: {clusterScoped: false, names: ["cronjob", "cj"]}
csidrivers.storage.k8s.io: {clusterScoped: true, names: ["csidriver"]}
csinodes.storage.k8s.io: {clusterScoped: true, names: ["csinode"]}
csistoragecapacities.storage.k8s.io: {clusterScoped: false, names: ["csistoragecapacity"]}
customresourcedefinitions.apiextensions.k8s.io: {clusterScoped: true, names: ["customresourcedefinition", "crd", "crds"]}
daemonsets.apps: {clusterScoped: false, names: ["daemonset", "ds"]}
deployments.apps: {clusterScoped: false, names: ["deployment", "deploy"]}
deviceclasses.resource.k8s.io: {clusterScoped: true, names: ["deviceclass"]}
devicetaintrules.resource.k8s.io: {clusterScoped: true, names: ["devicetaintrule"]}
endpoints: {clusterScoped: false, names: ["endpoints", "ep"]}
endpointslices.discovery.k8s.io: {clusterScoped: false, names: ["endpointslice"]}
events.events.k8s.io: {clusterScoped: false, names: ["event", "ev"]}
events: {clusterScoped: false, names: ["event", "ev"]}
flowschemas.flowcontrol.apiserver.k8s.io: {clusterScoped: true, names: ["flowschema"]}
horizontalpodautoscalers.autoscaling: {clusterScoped: false, names: ["horizontalpodautoscaler", "hpa"]}
ingressclasses.networking.k8s.io: {clusterScoped: true, names: ["ingressclass"]}
ingresses.networking.k8s.io: {clusterScoped: false, names: ["ingress", "ing"]}
ipaddresses.networking.k8s.io: {clusterScoped: true, names: ["ipaddress", "ip"]}
jobs.batch: {clusterScoped: false, names: ["job"]}
leases.coordination.k8s.io: {clusterScoped: false, names: ["lease"]}
limitranges: {clusterScoped: false, names: ["limitrange", "limits"]}
mutatingadmissionpolicies.admissionregistration.k8s.io: {clusterScoped: true, names: ["mutatingadmissionpolicy"]}
mutatingadmissionpolicybindings.admissionregistration.k8s.io: {clusterScoped: true, names: ["mutatingadmissionpolicybinding"]}
mutatingwebhookconfigurations.admissionregistration.k8s.io: {clusterScoped: true, names: ["mutatingwebhookconfiguration"]}
namespaces: {clusterScoped: true, names: ["namespace", "ns"]}
networkpolicies.networking.k8s.io: {clusterScoped: false, names: ["networkpolicy", "netpol"]}
nodes: {clusterScoped: true, names: ["node", "no"]}
persistentvolumeclaims: {clusterScoped: false, names: ["persistentvolumeclaim", "pvc"]}
persistentvolumes: {clusterScoped: true, names: ["persistentvolume", "pv"]}
podcertificaterequests.certificates.k8s.io: {clusterScoped: false, names: ["podcertificaterequest"]}
poddisruptionbudgets.policy: {clusterScoped: false, names: ["poddisruptionbudget", "pdb"]}
pods: {clusterScoped: false, names: ["pod", "po"]}
podtemplates: {clusterScoped: false, names: ["podtemplate"]}
priorityclasses.scheduling.k8s.io: {clusterScoped: true, names: ["priorityclass", "pc"]}
prioritylevelconfigurations.flowcontrol.apiserver.k8s.io: {clusterScoped: true, names: ["prioritylevelconfiguration"]}
replicasets.apps: {clusterScoped: false, names: ["replicaset", "rs"]}
replicationcontrollers: {clusterScoped: false, names: ["replicationcontroller", "rc"]}
resourceclaims.resource.k8s.io: {clusterScoped: false, names: ["resourceclaim"]}
resourceclaimtemplates.resource.k8s.io: {clusterScoped: false, names: ["resourceclaimtemplate"]}
resourcequotas: {clusterScoped: false, names: ["resourcequota", "quota"]}
resourceslices.resource.k8s.io: {clusterScoped: true, names: ["resourceslice"]}
rolebindings.rbac.authorization.k8s.io: {clusterScoped: false, names: ["rolebinding"]}
roles.rbac.authorization.k8s.io: {clusterScoped: false, names: ["role"]}
runtimeclasses.node.k8s.io: {clusterScoped: true, names: ["runtimeclass"]}
secrets: {clusterScoped: false, names: ["secret"]}
serviceaccounts: {clusterScoped: false, names: ["serviceaccount", "sa"]}
servicecidrs.networking.k8s.io: {clusterScoped: true, names: ["servicecidr"]}
services: {clusterScoped: false, names: ["service", "svc"]}
statefulsets.apps: {clusterScoped: false, names: ["statefulset", "sts"]}
storageclasses.storage.k8s.io: {clusterScoped: true, names: ["storageclass", "sc"]}
storageversionmigrations.storagemigration.k8s.io: {clusterScoped: true, names: ["storageversionmigration"]}
validatingadmissionpolicies.admissionregistration.k8s.io: {clusterScoped: true, names: ["validatingadmissionpolicy"]}
validatingadmissionpolicybindings.admissionregistration.k8s.io: {clusterScoped: true, names: ["validatingadmissionpolicybinding"]}
validatingwebhookconfigurations.admissionregistration.k8s.io: {clusterScoped: true, names: ["validatingwebhookconfiguration"]}
volumeattachments.storage.k8s.io: {clusterScoped: true, names: ["volumeattachment"]}
volumeattributesclasses.storage.k8s.io: {clusterScoped: true, names: ["volumeattributesclass", "vac"]}
