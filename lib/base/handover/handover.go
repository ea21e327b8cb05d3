// Package handover takes a credential from an action to the person who ran it.
//
// Juju keeps an action's parameters, results and log, and shows them to all who
// may read the model. So a credential never goes into them in clear: it is
// sealed for a key that only the caller has, or left in a Juju secret, which
// only the model's administrators can reveal.
package handover

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
)

// The names that every action which seals a credential uses.
const (
	// Param is the parameter that holds a Recipient.
	Param = "recipient"
	// Result is the result that holds what Seal returns.
	Result = "sealed"
)

// Recipient is the caller's public key, as age-keygen prints it.
type Recipient string

func (r Recipient) parse() (age.Recipient, error) {
	recipient, err := age.ParseX25519Recipient(strings.TrimSpace(string(r)))
	if err != nil {
		// The parser's error quotes the text, which may be a private key.
		return nil, fmt.Errorf("%s is no public key: give the one from age-keygen that begins with age1", Param)
	}
	return recipient, nil
}

// Validate lets an action refuse a mistyped key before it makes a credential. No key at all is valid.
func (r Recipient) Validate() error {
	if r == "" {
		return nil
	}
	_, err := r.parse()
	return err
}

// Seal returns the credential as an age file for the recipient, in one line of base64.
func (r Recipient) Seal(credential []byte) (string, error) {
	recipient, err := r.parse()
	if err != nil {
		return "", err
	}
	var sealed bytes.Buffer
	writer, err := age.Encrypt(&sealed, recipient)
	if err == nil {
		_, err = writer.Write(credential)
		err = errors.Join(err, writer.Close())
	}
	if err != nil {
		return "", fmt.Errorf("cannot seal the credential: %w", err)
	}
	return base64.StdEncoding.EncodeToString(sealed.Bytes()), nil
}

// Receive calls run with a new public key, and opens what that returns. The private key never leaves memory.
func Receive(run func(Recipient) (sealed string, err error)) ([]byte, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	sealed, err := run(Recipient(key.Recipient().String()))
	if err != nil {
		return nil, err
	}
	reader, err := age.Decrypt(base64.NewDecoder(base64.StdEncoding, strings.NewReader(sealed)), key)
	if err != nil {
		return nil, fmt.Errorf("cannot open the credential: %w", err)
	}
	return io.ReadAll(reader)
}
