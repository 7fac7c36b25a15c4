package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"
)

// Namespace creates a namespace with a name of its own and returns that.
func (k *Kube) Namespace(t TB) string {
	t.Helper()
	return k.createNamespace(t, metav1.ObjectMeta{GenerateName: "test-"})
}

// CreateNamespace creates a namespace with this name and these labels.
func (k *Kube) CreateNamespace(t TB, name string, labels map[string]string) {
	t.Helper()
	k.createNamespace(t, metav1.ObjectMeta{Name: name, Labels: labels})
}

func (k *Kube) createNamespace(t TB, meta metav1.ObjectMeta) string {
	t.Helper()
	created, err := k.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	Must(t, err)
	return created.Name
}

// DeleteNamespace deletes a namespace, then does the namespace controller's work:
// it deletes every object in it and removes the finalizer.
func (k *Kube) DeleteNamespace(t TB, name string) {
	t.Helper()
	ctx, namespaces := t.Context(), k.Client.CoreV1().Namespaces()
	Must(t, namespaces.Delete(ctx, name, metav1.DeleteOptions{}))
	lists, err := k.Client.Discovery().ServerPreferredNamespacedResources()
	if !discovery.IsGroupDiscoveryFailedError(err) {
		Must(t, err)
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"deletecollection"}}, lists))
	Must(t, err)
	for resource := range resources {
		err := k.Dynamic.Resource(resource).Namespace(name).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{})
		// Another test may remove a CRD, or break a group, meanwhile.
		if !apierrors.IsNotFound(err) && !apierrors.IsMethodNotSupported(err) && !apierrors.IsServiceUnavailable(err) {
			Must(t, err)
		}
	}
	terminating, err := namespaces.Get(ctx, name, metav1.GetOptions{})
	Must(t, err)
	terminating.Spec.Finalizers = nil
	_, err = namespaces.Finalize(ctx, terminating, metav1.UpdateOptions{})
	Must(t, err)
	Eventually(t, "namespace "+name+" to go", func() error {
		_, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		return gone(err)
	})
}

func gone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(errors.New("it is still there"), err)
}

// PutConfigMap creates or replaces a ConfigMap. Each label is "key=value".
func (k *Kube) PutConfigMap(t TB, namespace, name string, data map[string]string, labels ...string) *corev1.ConfigMap {
	t.Helper()
	want := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		metav1.SetMetaDataLabel(&want.ObjectMeta, key, value)
	}
	client := k.Client.CoreV1().ConfigMaps(namespace)
	got, err := client.Update(t.Context(), want, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		got, err = client.Create(t.Context(), want, metav1.CreateOptions{})
	}
	Must(t, err)
	return got
}

// DeleteConfigMap deletes a ConfigMap.
func (k *Kube) DeleteConfigMap(t TB, namespace, name string) {
	t.Helper()
	Must(t, k.Client.CoreV1().ConfigMaps(namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// Apply applies YAML or JSON documents on the server and returns
// the stored objects. One that names no namespace, and needs one, goes into namespace.
func (k *Kube) Apply(t TB, namespace, manifests string) []*unstructured.Unstructured {
	t.Helper()
	groups, err := restmapper.GetAPIGroupResources(k.Client.Discovery())
	Must(t, err)
	mapper := restmapper.NewDiscoveryRESTMapper(groups)
	var applied []*unstructured.Unstructured
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return applied
		}
		Must(t, err)
		if len(object.Object) == 0 {
			continue
		}
		kind := object.GroupVersionKind()
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		Must(t, err)
		if mapping.Scope.Name() == "namespace" && object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		stored, err := k.Dynamic.Resource(mapping.Resource).Namespace(object.GetNamespace()).
			Apply(t.Context(), object.GetName(), &object, metav1.ApplyOptions{FieldManager: "testenv", Force: true})
		Must(t, err)
		applied = append(applied, stored)
	}
}

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// CreateCRD installs a CRD that keeps any field, and waits until it is served. Its version
// is v1, and its plural is the kind in lower case and an s.
func (k *Kube) CreateCRD(t TB, group, kind string, namespaced bool) schema.GroupVersionResource {
	t.Helper()
	resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: strings.ToLower(kind) + "s"}
	scope := "Cluster"
	if namespaced {
		scope = "Namespaced"
	}
	k.Apply(t, "", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: %[4]s
  names: {plural: %[1]s, kind: %[3]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, resource.Resource, group, kind, scope))
	Eventually(t, resource.Resource+" to be served", func() error { return k.serves(t.Context(), resource) })
	return resource
}

func (k *Kube) serves(ctx context.Context, resource schema.GroupVersionResource) error {
	list, err := k.Client.Discovery().ServerResourcesForGroupVersion(resource.GroupVersion().String())
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }) {
		return errors.New("it is not in discovery")
	}
	_, err = k.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	return err
}

// DeleteCRD deletes a CRD with its objects, and waits until it is gone.
func (k *Kube) DeleteCRD(t TB, resource schema.GroupVersionResource) {
	t.Helper()
	name := resource.GroupResource().String()
	Must(t, k.Dynamic.Resource(CRDs).Delete(t.Context(), name, metav1.DeleteOptions{}))
	Eventually(t, name+" to go", func() error {
		_, err := k.Dynamic.Resource(CRDs).Get(t.Context(), name, metav1.GetOptions{})
		return gone(err)
	})
}
