package columns

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubewake/kubewake/internal/testenv"
)

// sampled has the number of random objects for each resource whose table is the server's.
var sampled = map[string]int{
	"v1/pods": 300, "v1/replicationcontrollers": 20, "v1/services": 40, "v1/nodes": 30, "v1/namespaces": 20, "v1/events": 60,
	"v1/configmaps": 15, "v1/secrets": 15, "v1/persistentvolumes": 30, "v1/persistentvolumeclaims": 30,
	"apps/v1/deployments": 20, "apps/v1/replicasets": 20, "apps/v1/statefulsets": 20, "apps/v1/daemonsets": 20,
	"batch/v1/jobs": 60, "batch/v1/cronjobs": 20, "autoscaling/v2/horizontalpodautoscalers": 60,
	"networking.k8s.io/v1/ingresses": 40, "events.k8s.io/v1/events": 40,
	"columns.test/v1/widgets": 50, "columns.test/v1/gadgets": 3,
}

func TestAgainstTheServer(t *testing.T) {
	t.Parallel()
	found := 0
	for _, d := range resources {
		count := sampled[apiPath(d)]
		if count == 0 {
			continue
		}
		found++
		t.Run(apiPath(d), func(t *testing.T) {
			t.Parallel()
			s := newSample(t, d, count)
			compareTables(t, s)
			compareSelections(t, s)
			survivesCuts(t, s)
		})
	}
	if found != len(sampled) {
		t.Errorf("only %d of the %d sampled resources are known", found, len(sampled))
	}
}

func compareTables(t *testing.T, s sample) {
	before := time.Now()
	body, err := s.list(t, "application/json;as=Table;v=v1;g=meta.k8s.io", "")
	after := time.Now()
	testenv.Must(t, err)
	var want metav1.Table
	testenv.Must(t, json.Unmarshal(body, &want))
	table := For(s.Description)
	if diff := cmp.Diff(want.ColumnDefinitions, table.Definitions, cmpopts.IgnoreFields(metav1.TableColumnDefinition{}, "Description")); diff != "" {
		t.Fatalf("columns (-server +ours):\n%s", diff)
	}
	// The server's clock for a cell is somewhere within the request.
	moments := []time.Time{after}
	for at := before; at.Before(after); at = at.Add(500 * time.Millisecond) {
		moments = append(moments, at)
	}
	for i, object := range s.objects {
		var rows []metav1.TableRow
		for _, at := range moments {
			rows = append(rows, table.Row(object, at))
		}
		for c, definition := range table.Definitions {
			cell := gjson.GetBytes(body, fmt.Sprintf("rows.%d.cells.%d", i, c)).Raw
			if !slices.ContainsFunc(rows, func(row metav1.TableRow) bool { return asJSON(t, row.Cells[c]) == cell }) {
				t.Errorf("%s is %s, the server has %s, for %s", definition.Name, asJSON(t, rows[0].Cells[c]), cell, brief(object))
			}
		}
		if diff := cmp.Diff(want.Rows[i].Conditions, rows[0].Conditions, cmpopts.IgnoreFields(metav1.TableRowCondition{}, "Message")); diff != "" {
			t.Errorf("conditions (-server +ours):\n%s", diff)
		}
	}
	if s.Resource == "pods" {
		seen := gjson.GetBytes(body, "rows.#.cells.2").Raw
		for _, status := range []string{"Running", "Completed", "Terminating", "Evicted", "SchedulingGated", "CrashLoopBackOff", "Init:0/", "Init:CrashLoopBackOff"} {
			if !strings.Contains(seen, `"`+status) {
				t.Errorf("the sample has no pod that is %s", status)
			}
		}
	}
}

func asJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	testenv.Must(t, err)
	return string(text)
}

func brief(object []byte) string {
	return gjson.GetBytes(object, `{"deleted":metadata.deletionTimestamp,status,spec}`).Raw
}

// compareSelections asks for objects with and without a few values of each field.
func compareSelections(t *testing.T, s sample) {
	offered, _ := fieldsOf(s.Description)
	var selectors []fields.Selector
	for _, field := range slices.Sorted(maps.Keys(offered)) {
		values := []string{""}
		for _, object := range s.objects {
			if value := offered[field](parse(object, time.Time{})); len(values) < 3 && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		for _, value := range values {
			selectors = append(selectors, fields.OneTermEqualSelector(field, value))
		}
		selectors = append(selectors, fields.AndSelectors(fields.OneTermNotEqualSelector(field, values[len(values)-1]), fields.OneTermNotEqualSelector("metadata.name", "sample-1")))
	}
	for _, selector := range selectors {
		body, err := s.list(t, "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io", selector.String())
		testenv.Must(t, err)
		ours, err := Select(s.Description, selector)
		testenv.Must(t, err)
		var want, got []string
		for _, name := range gjson.GetBytes(body, "items.#.metadata.name").Array() {
			want = append(want, name.Str)
		}
		for _, object := range s.objects {
			if ours.Matches(object) {
				got = append(got, gjson.GetBytes(object, "metadata.name").Str)
			}
		}
		if !slices.Equal(want, got) {
			t.Errorf("%s selects %d objects, and on the server %d: %v, %v", selector, len(got), len(want), got, want)
		}
	}
}

// survivesCuts gives the table what keep, drop and a foreign writer can make of an object.
func survivesCuts(t *testing.T, s sample) {
	table := For(s.Description)
	bodies := []string{"", "null", "[]", `{"metadata":1,"spec":"x","status":[{}],"data":"x"}`}
	for _, object := range s.objects[:3] {
		bodies = append(bodies, string(object[:len(object)/2]))
		for _, kept := range []string{"{metadata}", "{metadata,spec}", "{metadata,status}"} {
			bodies = append(bodies, gjson.GetBytes(object, kept).Raw)
		}
	}
	for _, body := range bodies {
		if cells := table.Row([]byte(body), time.Now()).Cells; len(cells) != len(table.Definitions) {
			t.Errorf("%s has the cells %v", body, cells)
		}
	}
}

// TestOfferedFields asks each resource for the fields of all others, and for some that none may have.
func TestOfferedFields(t *testing.T) {
	t.Parallel()
	candidates := fieldSet{}
	candidates.add("bogus", "name", "metadata.uid", "spec.suspend", "spec.volumeName")
	for _, d := range resources {
		offered, _ := fieldsOf(d)
		maps.Copy(candidates, offered)
	}
	for _, d := range resources {
		_, refusal := fieldsOf(d)
		asked := slices.Sorted(maps.Keys(candidates))
		// This refusal lists all that the resource has, so one of it settles the rest.
		if strings.Contains(refusal, "only") {
			asked = []string{"metadata.name", "metadata.namespace", "bogus"}
		}
		for _, field := range asked {
			selector := fields.OneTermEqualSelector(field, "x")
			_, want := sample{Description: d, namespace: map[bool]string{true: "default"}[d.Namespaced]}.list(t, "application/json", selector.String())
			if _, got := Select(d, selector); verdict(got) != verdict(want) {
				t.Errorf("%s, %s: %s; the server: %s", apiPath(d), field, verdict(got), verdict(want))
			}
		}
	}
}

func verdict(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return fmt.Sprint(status.ErrStatus.Code, " ", status.ErrStatus.Reason, " ", status.ErrStatus.Message)
	}
	return fmt.Sprint(err)
}
