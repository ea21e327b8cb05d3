package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"leadline/lib/base/disk"
)

// deadProxy is an address in the lab that no machine can have.
const deadProxy = "http://10.77.0.9:3128"

// modelFaults are an operator's mistakes in Juju.
func modelFaults() []Fault {
	return []Fault{
		{Name: "proxy", Summary: "the model has a dead HTTP proxy whose exceptions omit the cluster", cause: setProxy, undo: restoreProxy},
		badPayload("payload", "the resource of the machine's application is cut short", firstMegabyte),
		badPayload("payload-empty", "the resource is empty", func(string) ([]byte, error) { return nil, nil }),
		badPayload("payload-html", "the resource is a web page", func(string) ([]byte, error) {
			return []byte("<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head></html>\n"), nil
		}),
	}
}

// setProxy's memo is the settings that the model had of its own.
func setProxy(ctx context.Context, at site) (string, error) {
	settings := []string{
		"juju-http-proxy=" + deadProxy,
		"juju-https-proxy=" + deadProxy,
		"juju-no-proxy=127.0.0.1,localhost,::1," + Controller.address().String(),
	}
	said, err := at.lab.juju(ctx, "model-config", "--format=json")
	if err != nil {
		return "", err
	}
	var config map[string]struct{ Value json.RawMessage }
	if err := json.Unmarshal([]byte(said), &config); err != nil {
		return "", fmt.Errorf("cannot read the model's configuration: %w", err)
	}
	var before []string
	for _, setting := range settings {
		key, _, _ := strings.Cut(setting, "=")
		var value string
		if err := json.Unmarshal(config[key].Value, &value); err != nil {
			return "", fmt.Errorf("cannot read the model's %s: %w", key, err)
		}
		before = append(before, key+"="+value)
	}
	_, err = at.lab.juju(ctx, append([]string{"model-config"}, settings...)...)
	return strings.Join(before, "\n"), err
}

func restoreProxy(ctx context.Context, at site, memo string) error {
	_, err := at.lab.juju(ctx, append([]string{"model-config"}, strings.Split(memo, "\n")...)...)
	return err
}

// badPayload attaches what spoil makes of the built payload. Its memo is "APPLICATION KIND".
func badPayload(name, summary string, spoil func(good string) ([]byte, error)) Fault {
	attach := func(ctx context.Context, l *Lab, application, file string) error {
		_, err := l.juju(ctx, "attach-resource", application, "payload="+file)
		return err
	}
	return Fault{
		Name: name, Summary: summary, defaults: []ID{1}, most: 1,
		cause: func(ctx context.Context, at site) (string, error) {
			application, kind, err := at.payloadUser(ctx)
			if err != nil {
				return "", err
			}
			data, err := spoil(at.lab.Payload(kind))
			if err != nil {
				return "", err
			}
			file := at.lab.path("spoilt.tar.zst")
			if err := disk.Write(file, data, disk.Public); err != nil {
				return "", err
			}
			return application + " " + kind, attach(ctx, at.lab, application, file)
		},
		undo: func(ctx context.Context, at site, memo string) error {
			application, kind, _ := strings.Cut(memo, " ")
			return attach(ctx, at.lab, application, at.lab.Payload(kind))
		},
	}
}

// Payload returns the path of the built payload of "master", "worker" or "etcd".
func (l *Lab) Payload(kind string) string {
	return l.Built("payloads", kind+".tar.zst")
}

func (at site) payloadUser(ctx context.Context) (application, kind string, err error) {
	status, err := at.lab.status(ctx)
	if err != nil {
		return "", "", err
	}
	for _, kind := range []string{"worker", "master", "etcd"} {
		for _, unit := range status.Units() {
			if unit.Charm == "leadline-"+kind && unit.Machine == at.victim.ID.String() {
				return unit.Application, kind, nil
			}
		}
	}
	return "", "", fmt.Errorf("machine %s has no unit that takes a payload: deploy first", at.victim.ID)
}

func firstMegabyte(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return data[:min(len(data), 1<<20)], err
}
