package serve

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/munnerz/goautoneg"
	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
)

var readVerbs = []string{"get", "list", "watch"}

// discover answers a path that names no resource.
func (r *request) discover(path []string) error {
	groups, aggregated := r.cluster.groups(), false
	if clauses := accepted(r.Request); len(clauses) > 0 {
		i := slices.IndexFunc(clauses, func(a goautoneg.Accept) bool { return a.Params["as"] == "" || a.Params["v"] == "v2" })
		aggregated = i >= 0 && clauses[i].Params["as"] == "APIGroupDiscoveryList"
	}
	core, named := groups[:1], groups[1:]
	switch joined := strings.Join(path, "/"); {
	case joined == "":
		writeJSON(r.w, http.StatusOK, mediaJSON, metav1.RootPaths{Paths: []string{"/api", "/apis", "/healthz", "/livez", "/readyz", "/version"}})
	case joined == "healthz", joined == "livez", joined == "readyz":
		fmt.Fprint(r.w, "ok")
	case joined == "version":
		writeJSON(r.w, http.StatusOK, mediaJSON, versionInfo(r.cluster.serverVersion))
	case joined == "api" && aggregated:
		writeAggregated(r.w, core)
	case joined == "apis" && aggregated:
		writeAggregated(r.w, named)
	case joined == "api":
		writeJSON(r.w, http.StatusOK, mediaJSON, metav1.APIVersions{
			TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}, ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{},
		})
	case joined == "apis":
		list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}, Groups: []metav1.APIGroup{}}
		for _, group := range named {
			list.Groups = append(list.Groups, plainGroup(group))
		}
		writeJSON(r.w, http.StatusOK, mediaJSON, list)
	case path[0] == "openapi":
		return notFound("kubewake serves no OpenAPI schema, and takes no changes: use the cluster's own API server")
	default:
		return r.discoverGroup(groups, joined)
	}
	return nil
}

func (r *request) discoverGroup(groups []discoveryv2.APIGroupDiscovery, path string) error {
	for _, group := range groups {
		prefix := "apis/" + group.Name
		if group.Name == "" {
			prefix = "api"
		}
		if path == prefix {
			plain := plainGroup(group)
			plain.Kind, plain.APIVersion = "APIGroup", "v1"
			writeJSON(r.w, http.StatusOK, mediaJSON, plain)
			return nil
		}
		for _, v := range group.Versions {
			if path == prefix+"/"+v.Version {
				writeJSON(r.w, http.StatusOK, mediaJSON, plainResources(group.Name, v))
				return nil
			}
		}
	}
	return notFound("the server could not find the requested resource")
}

// groups returns the core group, which clients expect even if it is empty, and then the others.
func (c *cluster) groups() []discoveryv2.APIGroupDiscovery {
	// Where two groups have a resource of one name, kubectl takes the earlier. So the built-in ones come first.
	rank := func(group string) int {
		if !strings.Contains(group, ".") {
			return 0
		} else if strings.HasSuffix(group, ".k8s.io") {
			return 1
		}
		return 2
	}
	ids := slices.SortedFunc(maps.Keys(c.resources), func(a, b schema.GroupVersionResource) int {
		return cmp.Or(rank(a.Group)-rank(b.Group), strings.Compare(a.Group, b.Group),
			version.CompareKubeAwareVersionStrings(b.Version, a.Version), strings.Compare(a.Resource, b.Resource))
	})
	groups := []discoveryv2.APIGroupDiscovery{{Versions: []discoveryv2.APIVersionDiscovery{{Version: "v1", Freshness: discoveryv2.DiscoveryFreshnessCurrent}}}}
	for _, id := range ids {
		if groups[len(groups)-1].Name != id.Group {
			groups = append(groups, discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: id.Group}})
		}
		group := &groups[len(groups)-1]
		if n := len(group.Versions); n == 0 || group.Versions[n-1].Version != id.Version {
			group.Versions = append(group.Versions, discoveryv2.APIVersionDiscovery{Version: id.Version, Freshness: discoveryv2.DiscoveryFreshnessCurrent})
		}
		v, res, scope := &group.Versions[len(group.Versions)-1], c.resources[id], discoveryv2.ScopeCluster
		if res.Namespaced {
			scope = discoveryv2.ScopeNamespace
		}
		v.Resources = append(v.Resources, discoveryv2.APIResourceDiscovery{
			Resource: id.Resource, ResponseKind: &metav1.GroupVersionKind{Group: id.Group, Version: id.Version, Kind: res.Kind}, Scope: scope,
			SingularResource: res.Singular, Verbs: readVerbs, ShortNames: res.ShortNames, Categories: res.Categories,
		})
	}
	return groups
}

func writeAggregated(w http.ResponseWriter, groups []discoveryv2.APIGroupDiscovery) {
	kind := metav1.TypeMeta{Kind: "APIGroupDiscoveryList", APIVersion: discoveryv2.SchemeGroupVersion.String()}
	writeJSON(w, http.StatusOK, discovery.AcceptV2, discoveryv2.APIGroupDiscoveryList{TypeMeta: kind, Items: groups})
}

func plainGroup(group discoveryv2.APIGroupDiscovery) metav1.APIGroup {
	plain := metav1.APIGroup{Name: group.Name}
	for _, v := range group.Versions {
		plain.Versions = append(plain.Versions, metav1.GroupVersionForDiscovery{GroupVersion: group.Name + "/" + v.Version, Version: v.Version})
	}
	plain.PreferredVersion = plain.Versions[0]
	return plain
}

func plainResources(group string, v discoveryv2.APIVersionDiscovery) metav1.APIResourceList {
	list := metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"},
		GroupVersion: schema.GroupVersion{Group: group, Version: v.Version}.String(), APIResources: []metav1.APIResource{},
	}
	for _, r := range v.Resources {
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: r.Resource, SingularName: r.SingularResource, Namespaced: r.Scope == discoveryv2.ScopeNamespace,
			Kind: r.ResponseKind.Kind, Verbs: r.Verbs, ShortNames: r.ShortNames, Categories: r.Categories,
		})
	}
	return list
}

func versionInfo(gitVersion string) version.Info {
	info := version.Info{
		GitVersion: cmp.Or(gitVersion, "v0.0.0-unknown"), GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
	if parsed, err := utilversion.ParseGeneric(info.GitVersion); err == nil {
		info.Major, info.Minor = strconv.Itoa(int(parsed.Major())), strconv.Itoa(int(parsed.Minor()))
	}
	return info
}
