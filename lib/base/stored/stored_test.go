package stored_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

type server struct {
	Name string `json:"name"`
	Port uint16 `json:"port"`
}

func (s server) Validate() error {
	if s.Port == 0 {
		return errors.New("no port")
	}
	return nil
}

var samples = map[string]reason.Code{
	`{"format":1,"data":{"port":1}}`:              "",
	`{"format":1,"data":{"port":1,"later":true}}`: "",
	`{"format":2,"data":"of another shape"}`:      stored.CodeFormatTooNew,
	`{"format":1,"data":{"port":70000}}`:          stored.CodeMalformed,
	`{"format":1,"data":{}}`:                      stored.CodeMalformed,
	`{"format":1,"data":null}`:                    stored.CodeMalformed,
	`{"format":1}`:                                stored.CodeMalformed,
	`{"port":1}`:                                  stored.CodeMalformed,
	`{"format":1,"da`:                             stored.CodeMalformed,
	``:                                            stored.CodeMalformed,
}

func TestDecode(t *testing.T) {
	for data, want := range samples {
		var got reason.Code
		if _, err := stored.Decode[server]("data of etcd/0", []byte(data)); err != nil {
			got = reason.Of(err).Code
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", data, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for data := range samples {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := stored.Decode[server]("data of etcd/0", data)
		if err != nil {
			if cause := reason.Of(err); cause.Level != reason.LevelBlocked || !strings.HasPrefix(cause.Line(), "data of etcd/0 ") || value != (server{}) {
				t.Errorf("got %+v with %+v", value, cause)
			}
			return
		}
		encoded, err := stored.Encode(value)
		if again, againErr := stored.Decode[server]("", encoded); again != value || errors.Join(err, againErr) != nil {
			t.Errorf("%+v came back as %+v (%v)", value, again, errors.Join(err, againErr))
		}
	})
}

func TestSaveAndLoad(t *testing.T) {
	path, want := filepath.Join(t.TempDir(), "new", "server.json"), server{Name: "a", Port: 1}
	if _, found, err := stored.Load[server](path); found || err != nil {
		t.Errorf("a missing file: found %t, %v", found, err)
	}
	if err := stored.Save(path, want); err != nil {
		t.Fatal(err)
	}
	if got, found, err := stored.Load[server](path); got != want || !found || err != nil {
		t.Errorf("got %v, found %t, %v", got, found, err)
	}
	if !disk.Holds(path, []byte(`{"format":1,"data":{"name":"a","port":1}}`), disk.Private) {
		t.Error("the file's format or mode has changed")
	}
}

func TestSaveReplacesAllButANewerFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "server.json")
	for data, code := range samples {
		if err := os.WriteFile(path, []byte(data), disk.Private); err != nil {
			t.Fatal(err)
		}
		err := stored.Save(path, server{Port: 9})
		newer := code == stored.CodeFormatTooNew
		if kept := disk.Holds(path, []byte(data), disk.Private); kept != newer || stored.TooNew(err) != newer {
			t.Errorf("%s: kept %t, %v", data, kept, err)
		}
	}
}

// endpoint was a port in version 1, and a server in version 2.
type endpoint struct{ Servers []server }

func (endpoint) Migrations() stored.Migrations[endpoint] {
	return stored.Migrations[endpoint]{
		func(port json.RawMessage) (json.RawMessage, error) {
			old := server{Name: "first"}
			if err := json.Unmarshal(port, &old.Port); err != nil {
				return nil, err
			}
			return json.Marshal(old)
		},
		func(one json.RawMessage) (json.RawMessage, error) {
			return json.Marshal(map[string][]json.RawMessage{"Servers": {one}})
		},
	}
}

func TestMigrationsRunFromTheStoredVersion(t *testing.T) {
	const current = `{"format":3,"data":{"Servers":[{"name":"first","port":7}]}}`
	for data, want := range map[string]string{
		`{"format":1,"data":7}`:                         current,
		`{"format":2,"data":{"name":"first","port":7}}`: current,
		current:                    current,
		`{"format":1,"data":"x"}`:  "etcd/0 is malformed (cannot migrate from format 1",
		`{"format":4,"data":null}`: "etcd/0 has format 4, this charm reads 3",
	} {
		value, err := stored.Decode[endpoint]("etcd/0", []byte(data))
		got, _ := stored.Encode(value)
		if err != nil {
			got = []byte(reason.Of(err).Summary)
		}
		if !strings.HasPrefix(string(got), want) {
			t.Errorf("%s: got %s, want %s", data, got, want)
		}
	}
}

func TestARaisedFormatRaisesNoOther(t *testing.T) {
	type embedding struct{ endpoint }
	path := filepath.Join(t.TempDir(), "file.json")
	// Version 1, which an older charm reads, gives way to version 3, and that to itself.
	for _, err := range []error{stored.Save(path, embedding{}), stored.Save(path, endpoint{}), stored.Save(path, endpoint{[]server{}})} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, err := range []error{stored.Save(path, server{Port: 1}), stored.Save(path, embedding{})} {
		if !stored.TooNew(err) || !strings.Contains(err.Error(), "has format 3, this charm reads 1") {
			t.Errorf("a type without migrations of its own met version 3: %v", err)
		}
	}
}
