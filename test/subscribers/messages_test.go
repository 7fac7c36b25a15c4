package subscribers_test

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestEveryMessageIsACloudEventAndFitsTheSchema(t *testing.T) {
	t.Parallel()
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(filepath.Join(testenv.Root(t), "docs/schemas/message.schema.json"))
	testenv.Must(t, err)
	validate := func(body []byte) error {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
		if err != nil {
			return err
		}
		return schema.Validate(value)
	}

	ns := kube.Namespace(t)
	kube.PutConfigMap(t, ns, "a", nil, "in=yes")
	kube.Apply(t, ns, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "odd *.>\n\u0007é"}}`)
	config := "sources:\n- {resource: configmaps, namespaces: [" + ns + "], labelSelector: in=yes, previous: true}\n"
	s := startSite(t, kube, testenv.StartNATS(t).URL(), "prod", config+"- {resource: roles, namespaces: ["+ns+"]}\n")
	kube.PutConfigMap(t, ns, "a", map[string]string{"k": "v"}, "in=yes")
	kube.PutConfigMap(t, ns, "a", nil)
	kube.PutConfigMap(t, ns, "large", large("a"), "in=yes")
	kube.DeleteConfigMap(t, ns, "large")
	s.stream.Wait(t, 0, testenv.Is(event.TypeDeleted))
	s.bridge.WriteConfig(t, "cluster: prod\n"+config+"- {resource: later.example.com}\n")
	s.stream.Wait(t, 0, testenv.InState(event.StateClosed))
	s.bridge.Stop(t)

	// Breaking each type's own requirement shows that the schema looks at that type.
	required := map[event.Type]string{
		event.TypeSnapshot: "object", event.TypeAdded: "ref", event.TypeModified: "sequence", event.TypeDeleted: "uid", event.TypeReleased: "reason",
		event.TypeResyncBegin: "mode", event.TypeResyncEnd: "floor", event.TypePart: "data_base64", event.TypeCheckpoint: "state", event.TypeHeartbeat: "epoch",
	}
	ids := map[string]bool{}
	for _, m := range s.stream.Messages(t) {
		var parsed cloudevents.Event
		testenv.Must(t, json.Unmarshal(m.Body, &parsed))
		testenv.Must(t, parsed.Validate())
		sequence, _ := parsed.Extensions()["sequence"].(string)
		if parsed.Type() != m.Header.Get(event.HeaderType) || sequence != string(m.Sequence) || len(parsed.Data()) == 0 ||
			m.Header.Get("Content-Type") != cloudevents.ApplicationCloudEventsJSON || ids[parsed.Source()+parsed.ID()] {
			t.Errorf("%s: the SDK read %s", m, parsed.Context)
		}
		ids[parsed.Source()+parsed.ID()] = true
		if err := validate(m.Body); err != nil {
			t.Errorf("%s: %v", m, err)
		}
		if field, ok := required[m.Type]; ok {
			delete(required, m.Type)
			if validate([]byte(strings.ReplaceAll(string(m.Body), `"`+field+`":`, `"other":`))) == nil {
				t.Errorf("%s: the schema accepts it without %s", m, field)
			}
		}
	}
	if len(required) > 0 {
		t.Errorf("the bridge did not send %v", required)
	}
}
