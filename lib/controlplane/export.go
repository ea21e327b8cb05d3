package controlplane

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"leadline/lib/base/stored"
)

// Export returns the keys as an age file under a passphrase, in one line of base64.
func (k Keys) Export(passphrase string) (string, error) {
	const shortest, workFactor = 12, 18
	if len(passphrase) < shortest {
		return "", fmt.Errorf("the passphrase must have at least %d characters", shortest)
	}
	return k.seal(passphrase, workFactor)
}

// seal makes each guess at the passphrase cost 2 to the power of workFactor.
func (k Keys) seal(passphrase string, workFactor int) (string, error) {
	data, err := stored.Encode(k)
	if err != nil {
		return "", err
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return "", err
	}
	recipient.SetWorkFactor(workFactor)
	var sealed bytes.Buffer
	writer, err := age.Encrypt(&sealed, recipient)
	if err != nil {
		return "", err
	}
	_, err = writer.Write(data)
	err = errors.Join(err, writer.Close())
	return base64.StdEncoding.EncodeToString(sealed.Bytes()), err
}

// Import reverses Export. White space in the text does not matter.
func Import(exported, passphrase string) (Keys, error) {
	sealed, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(exported), ""))
	if err != nil {
		return Keys{}, errors.New("the keys are not what export-keys returns")
	}
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return Keys{}, err
	}
	reader, err := age.Decrypt(bytes.NewReader(sealed), identity)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return Keys{}, errors.New("the passphrase is wrong")
	}
	var data []byte
	if err == nil {
		data, err = io.ReadAll(reader)
	}
	if err != nil {
		return Keys{}, errors.New("the keys are cut short or damaged")
	}
	return stored.Decode[Keys]("the export", data)
}
