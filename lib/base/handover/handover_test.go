package handover

import (
	"strings"
	"testing"

	"filippo.io/age"
)

func TestOnlyTheCallerOpensACredential(t *testing.T) {
	var kept string
	got, err := Receive(func(r Recipient) (sealed string, err error) {
		kept, err = (" " + r + "\n").Seal([]byte("the key"))
		return kept, err
	})
	if err != nil || string(got) != "the key" {
		t.Fatalf("the caller got %q, %v", got, err)
	}
	if got, err := Receive(func(Recipient) (string, error) { return kept, nil }); err == nil {
		t.Errorf("a reader of the result got %q", got)
	}
}

func TestAPrivateKeyIsRefusedAndNotRepeated(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	if err := Recipient(key.String()).Validate(); err == nil || strings.Contains(err.Error(), key.String()) {
		t.Errorf("got %v", err)
	}
}
