package shape

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"path"
	"strings"

	"github.com/tidwall/gjson"
)

// WebhookSuffix ends the names of kubewake's admission webhooks, whose path is a token.
const WebhookSuffix = ".attribution.kubewake.io"

// hiddenToken stands in for that token. It is not valid as one.
const hiddenToken = "_token_hidden_by_kubewake_"

func inBase64(text []byte) []byte { return base64.StdEncoding.AppendEncode(nil, text) }

// HidesToken reports whether a published object had the webhook's token.
func HidesToken(object []byte) bool {
	return bytes.Contains(object, []byte(hiddenToken)) || bytes.Contains(object, inBase64([]byte(hiddenToken)))
}

// hideToken takes the webhook's token out of the kinds that hold it. A configuration shows its own, which may be newer than this process's.
func (s *Shaper) hideToken(object []byte) []byte {
	tokens := []string{s.token}
	if s.kind == "ValidatingWebhookConfiguration" {
		applied := gjson.GetBytes(object, `metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration`).Str
		for _, webhook := range append(gjson.GetBytes(object, "webhooks").Array(), gjson.Get(applied, "webhooks").Array()...) {
			if address := webhook.Get("clientConfig.url").Str + webhook.Get("clientConfig.service.path").Str; strings.HasSuffix(webhook.Get("name").Str, WebhookSuffix) {
				tokens = append(tokens, path.Base(address))
			}
		}
	}
	if s.kind == "Secret" && s.token != "" {
		for _, value := range gjson.GetBytes(object, "data").ForEach {
			if holdsToken(value.Str, s.token) {
				tokens = append(tokens, value.Str)
			}
		}
	}
	for _, token := range tokens {
		if substitute := []byte(hiddenToken); len(token) >= len("123456789012") && bytes.Contains(object, []byte(token)) {
			if s.kind == "Secret" && token != s.token {
				substitute = inBase64(substitute)
			}
			object = bytes.ReplaceAll(object, []byte(token), substitute)
		}
	}
	return object
}

// holdsToken looks into a Secret's value. Helm's record of a release has the manifests, gzipped and in base64 once more.
func holdsToken(value, token string) bool {
	plain, _ := base64.StdEncoding.DecodeString(value)
	if release, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(plain))); err == nil {
		plain, _ = io.ReadAll(io.LimitReader(release, 16<<20))
	}
	return bytes.Contains(plain, []byte(token))
}
