package shape

import (
	"strings"
	"testing"
)

func TestSecretAnnotations(t *testing.T) {
	const secret = `{"metadata":{"annotations":{"kubernetes.io/service-account.name":"builder","copy":"hunter2","c\u006fpy2":{"a":"hunter2"},"mine":"x"}}}`
	hidden := func(mine string) string {
		return head + `"metadata":{"annotations":{"kubernetes.io/service-account.name":"builder","copy":"","c\u006fpy2":"","mine":"` + mine + `"}}}`
	}
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{Secret: true}, hidden("")},
		{Options{Secret: true, MetadataOnly: true}, hidden("")},
		{Options{Secret: true, Keep: []string{"metadata.annotations[*]", "metadata.annotations.copy"}}, hidden("")},
		{Options{Secret: true, Filter: `object.metadata.annotations.mine == "x"`}, hidden("")},
		{Options{Secret: true, SecretAnnotations: []string{"mine", "*"}}, hidden("x")},
		{Options{Secret: true, SecretAnnotations: []string{"mine"}, Keep: []string{"metadata.annotations.mine"}}, head + `"metadata":{"annotations":{"mine":"x"}}}`},
		{Options{Secret: true, SecretAnnotations: []string{"mine"}, Drop: []string{"metadata.annotations"}}, head + `"metadata":{}}`},
		{Options{Secret: true, SecretData: true}, head + secret[1:]},
		{Options{}, head + secret[1:]},
	} {
		if got := mustShape(t, c.options, secret); string(got.Object) != c.want || !got.Match {
			t.Errorf("%+v: match %t\n got %s\nwant %s", c.options, got.Match, got.Object, c.want)
		}
	}

	// A hash of a short value would give it away.
	options := Options{Secret: true, Hash: true}
	if mustShape(t, options, secret).Hash != mustShape(t, options, strings.ReplaceAll(secret, "hunter2", "other")).Hash {
		t.Error("the hash depends on a hidden annotation")
	}
}

func TestAFilterIsCompiledOnce(t *testing.T) {
	options := Options{Filter: "object.shared == 1"}
	first, second := mustNew(t, options), mustNew(t, options)
	if first.filter != second.filter {
		t.Error("two sources with one filter each compiled it")
	}
}
