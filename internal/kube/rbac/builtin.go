package rbac

import "github.com/kubewake/kubewake/internal/kube/catalog"

// BuiltIn is [catalog.BuiltIn].
func BuiltIn() *catalog.Catalog { return catalog.BuiltIn() }
