package commands

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/internal/testenv"
)

// controllerManager stands in for kube-controller-manager: it makes the writes that its controllers would, when it is told to.
type controllerManager struct{ *rig }

var (
	asController   = metav1.CreateOptions{FieldManager: "kube-controller-manager"}
	byController   = metav1.PatchOptions{FieldManager: asController.FieldManager}
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	replicaSetKind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
)

func (c controllerManager) must(_ metav1.Object, err error) {
	c.Helper()
	testenv.Must(c, err)
}

// furnishNamespace makes what every namespace gets. Neither object has an owner.
func (c controllerManager) furnishNamespace() {
	core := kube.Client.CoreV1()
	c.must(core.ServiceAccounts(c.ns).Create(c.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, asController))
	root := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-root-ca.crt"}, Data: map[string]string{"ca.crt": string(kube.CA)}}
	c.must(core.ConfigMaps(c.ns).Create(c.Context(), root, asController))
}

// bindClaim also takes off the finalizer that would be taken off at the claim's deletion.
func (c controllerManager) bindClaim(name string) {
	const binding = `{"metadata": {"finalizers": null, "annotations": {"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes"}},
		"spec": {"volumeName": "pv-1"}}`
	c.must(kube.Client.CoreV1().PersistentVolumeClaims(c.ns).Patch(c.Context(), name, types.MergePatchType, []byte(binding), byController))
}

// emptyNamespace finishes a namespace's deletion. A Job would by default wait for the garbage collector to orphan its pods.
func (c controllerManager) emptyNamespace() {
	background := metav1.DeletePropagationBackground
	testenv.Must(c, kube.Client.BatchV1().Jobs(c.ns).DeleteCollection(c.Context(), metav1.DeleteOptions{PropagationPolicy: &background}, metav1.ListOptions{}))
	kube.DeleteNamespace(c, c.ns)
}

func (c controllerManager) setStatus(deployment, patch string) {
	c.must(kube.Client.AppsV1().Deployments(c.ns).Patch(c.Context(), deployment, types.MergePatchType, []byte(patch), byController, "status"))
}

// rollOut makes a Deployment's next ReplicaSet and one pod. As the real controller does, it writes the revision through the status subresource.
func (c controllerManager) rollOut(name string, revision int) *corev1.Pod {
	ctx, apps := c.Context(), kube.Client.AppsV1()
	deployment, err := apps.Deployments(c.ns).Get(ctx, name, metav1.GetOptions{})
	testenv.Must(c, err)
	set, err := apps.ReplicaSets(c.ns).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", revision), OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(deployment, deploymentKind)}},
		Spec:       appsv1.ReplicaSetSpec{Replicas: deployment.Spec.Replicas, Selector: deployment.Spec.Selector, Template: deployment.Spec.Template},
	}, asController)
	testenv.Must(c, err)
	c.setStatus(name, fmt.Sprintf(`{"metadata": {"annotations": {"deployment.kubernetes.io/revision": "%d"}}, "status": {"observedGeneration": %d}}`, revision, deployment.Generation))
	c.record(corev1.ObjectReference{Kind: "Deployment", Name: name, UID: deployment.UID}, corev1.EventTypeNormal, "ScalingReplicaSet", "Scaled up "+set.Name)
	pod, err := kube.Client.CoreV1().Pods(c.ns).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: set.Name + "-a", Labels: set.Spec.Template.Labels, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, replicaSetKind)}},
		Spec:       set.Spec.Template.Spec,
	}, asController)
	testenv.Must(c, err)
	return pod
}

// churn changes the status of a Deployment and of a pod three times each.
func (c controllerManager) churn(deployment, pod string) {
	for i := range 3 {
		c.setStatus(deployment, fmt.Sprintf(`{"status": {"replicas": 3, "readyReplicas": %d}}`, 3-i))
		c.must(kube.Client.CoreV1().Pods(c.ns).Patch(c.Context(), pod, types.MergePatchType, fmt.Appendf(nil, `{"status": {"message": "try %d"}}`, i), byController, "status"))
	}
}

func (c controllerManager) warn(pod *corev1.Pod, reason, message string) {
	c.record(corev1.ObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID}, corev1.EventTypeWarning, reason, message)
}

func (c controllerManager) record(about corev1.ObjectReference, severity, reason, message string) {
	about.Namespace = c.ns
	record := &corev1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: about.Name + "."}, InvolvedObject: about, Type: severity, Reason: reason, Message: message}
	c.must(kube.Client.CoreV1().Events(c.ns).Create(c.Context(), record, asController))
}
