package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	const understood = "<nil>"
	for line, want := range map[string]string{
		"up --machines 3":                      understood,
		"exec juju status --format json":       understood,
		"shell controller ls -l":               understood,
		"poweron 1 --address 10.77.0.99":       understood,
		"fault crash-loop --program kubelet 0": understood,
		"fault --list":                         errList.Error(),
		"":                                     "no command",
		"start":                                `unknown command "start"`,
		"up 3":                                 `up does not expect "3"`,
		"down now":                             `down does not expect "now"`,
		"exec":                                 "exec needs a command",
		"shell ls":                             `"ls" is not a machine`,
		"poweroff":                             "poweroff needs a machine",
		"poweron 1 --address here":             `invalid value "here"`,
		"fault":                                "fault needs a name",
		"fault mtu 0 1 2":                      `fault does not expect "2"`,
	} {
		if _, err := parse(strings.Fields(line)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("lab %s: got error %v, want %s", line, err, want)
		}
	}
}
