package stored_test

import (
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
