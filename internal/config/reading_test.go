package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestReadingIsHeldOnlyToWhatFindsTheStream(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"cluster: a\nmaxFeeds: x\nlog: {level: loud}\nsources: [{resource: all}]": "KUBEWAKE_a",
		"server: {port: 80}\nsources: 1":                                          "KUBEWAKE_local",
		"apiVersion: v1\nkind: ConfigMap":                                         "KUBEWAKE_local",
		"- a list":                                                                "KUBEWAKE_local",
		"cluster: A":                                                              "write a (to ignore the file, pass --config " + os.DevNull,
		"nats: {ulr: x}":                                                          "did you mean url?",
		"cluster: a\nsources: [":                                                  "to ignore the file",
	} {
		if err := os.WriteFile(DefaultPath, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := Load(Input{Reading: true})
		got := fmt.Sprint(err)
		if err == nil {
			got = c.NATS.Stream.Name
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
	if _, err := Load(Input{Path: os.DevNull, PathGiven: true, Reading: true}); err != nil {
		t.Errorf("the way around the file fails: %v", err)
	}
}

func TestResourcesOnTheCommandLineHaveChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	c, err := Load(Input{Resources: []string{"pods"}})
	if err != nil || !c.Sources[0].Changes || mustLoad(t, "sources: [pods]").Sources[0].Changes {
		t.Errorf("got %+v, %v; want changes for an argument, and not by default in a file", c, err)
	}
}
