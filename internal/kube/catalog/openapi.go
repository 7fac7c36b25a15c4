package catalog

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OpenAPIIndex returns a text that changes whenever one of the OpenAPI v3 documents does.
func (r *Reader) OpenAPIIndex(ctx context.Context) (string, error) {
	answer, err := r.get(ctx, "/openapi/v3", "application/json", "")
	return string(answer.body), err
}

// OpenAPI returns a group version's OpenAPI v3 document. Like discovery, it is open to every user.
func (r *Reader) OpenAPI(ctx context.Context, version schema.GroupVersion) ([]byte, error) {
	root := "/openapi/v3/apis/"
	if version.Group == "" {
		root = "/openapi/v3/api/"
	}
	answer, err := r.get(ctx, root+version.String(), "application/json", "")
	return answer.body, err
}
