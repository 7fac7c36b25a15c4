package post

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"
)

var errSecret = errors.New("webhook.secretFile must hold whsec_ and a key in base64; make one with: echo whsec_$(openssl rand -base64 32)")

// sign returns a Standard Webhooks signature for each of the secrets, which white space parts. Two let a receiver change keys with no outage.
func sign(secrets, id, timestamp string, body []byte) (string, error) {
	var signatures []string
	for secret := range strings.FieldsSeq(secrets) {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "="))
		if err != nil || len(key) == 0 || !strings.HasPrefix(secret, "whsec_") {
			return "", errSecret
		}
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	if signatures == nil {
		return "", errSecret
	}
	return strings.Join(signatures, " "), nil
}
