package kube

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// KeyOf returns the ID of the key that a service account's token says it was signed with, or "" if it names none.
func KeyOf(token string) string {
	var header struct {
		KeyID string `json:"kid"`
	}
	encoded, _, _ := strings.Cut(token, ".")
	if data, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(data, &header) != nil {
		return ""
	}
	return header.KeyID
}
