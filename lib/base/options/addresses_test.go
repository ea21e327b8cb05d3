package options_test

import (
	"fmt"
	"testing"

	"leadline/lib/base/options"
)

// printed returns a parser's value as it prints.
func printed[T any](parse func(string) (T, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		value, err := parse(text)
		return fmt.Sprint(value), err
	}
}

func TestAddress(t *testing.T) {
	accepts(t, printed(options.Address), "10.0.0.5", "10.0.0.5", " 10.0.0.5/24", `"10.0.0.5"`)
	accepts(t, printed(options.Address), "invalid IP", "", " ")
	refuses(t, options.Address, map[string]string{
		"10.0.0.5 10.0.0.6": "give only one", "10.0.0.300": "not an IPv4 address", "fd00::1": "not an IPv4 address",
		"127.0.0.1": "not an IPv4 address", "api.example.com": "not an IPv4 address",
	})
}

func TestParsePool(t *testing.T) {
	accepts(t, printed(options.ParsePool), "10.0.0.64-10.0.0.67 10.0.0.70-10.0.0.70",
		"10.0.0.64/30 10.0.0.70", "10.0.0.70/32,10.0.0.65/30", "10.0.0.64 - 10.0.0.67\n10.0.0.70", "10.0.0.64\u201310.0.0.66, 10.0.0.66-10.0.0.67, 10.0.0.70",
		`["10.0.0.64/30", "10.0.0.70"]`)
	refuses(t, options.ParsePool, map[string]string{
		"10.0.0.9-10.0.0.1": "not an IPv4 range", "10.0.0.1-9": "not an IPv4 range", "fd00::/120": "not an IPv4 range",
		"0.0.0.0/0": "not an IPv4 range", "10.0.0.0/8": "over 4096 addresses",
	})
	if all := mustParse(t, options.ParsePool, "10.0.0.0/20").Addresses(); len(all) != options.MaxPool {
		t.Errorf("a /20 has %d addresses", len(all))
	}
}

func TestNameServers(t *testing.T) {
	accepts(t, printed(options.NameServers), "[10.0.0.3:53 10.0.0.2:5353]",
		"10.0.0.3 10.0.0.2:5353", "10.0.0.3:53,10.0.0.2:5353,10.0.0.3", "# ours\nnameserver 10.0.0.3\nnameserver 10.0.0.2:5353 # spare")
	refuses(t, options.NameServers, map[string]string{
		"127.0.0.53": "CoreDNS's own pod", "dns.example.com": "not an IPv4 address", "10.0.0.2:0": "not an IPv4 address", "10.0.0.2{": "not an IPv4 address",
	})
}

func TestZones(t *testing.T) {
	accepts(t, printed(options.Zones), "[{a.corp.example [10.0.0.4:5353]} {corp.example [10.0.0.2:53 10.0.0.3:53]}]",
		"corp.example=10.0.0.2,10.0.0.3 a.corp.example=10.0.0.4:5353", "Corp.Example.: [10.0.0.2, 10.0.0.3]\na.corp.example: 10.0.0.4:5353",
		"---\ncorp.example:\n  - 10.0.0.2 # first\n  - 10.0.0.3\na.corp.example:\n  - '10.0.0.4:5353'",
		`{"corp.example":["10.0.0.2","10.0.0.3"],"a.corp.example":"10.0.0.4:5353"}`)
	refuses(t, options.Zones, map[string]string{
		"corp.example": "no server's address", "a.example b.example=10.0.0.2": "zone a.example has no server", "10.0.0.2 corp.example": "no zone before it",
		"a.example=10.0.0.2 a.example=10.0.0.3": "given twice", "a.example=10.0.0.256": `"10.0.0.256" is not an IPv4 address`, "a$b=10.0.0.2": "not a DNS name",
	})
}

func TestHostEntries(t *testing.T) {
	accepts(t, printed(options.HostEntries), "[{git.example 10.0.0.9} {git 10.0.0.9} {wiki.example fd00::1}]",
		"# ours\n10.0.0.9\tgit.example git # both\n\nfd00::1 wiki.example", "git.example=10.0.0.9 git=10.0.0.9 wiki.example=fd00::1",
		"GIT.example: 10.0.0.9\ngit: [10.0.0.9]\nwiki.example: 'fd00::1'", "10.0.0.9 git.example\ngit=10.0.0.9\nfd00::1 wiki.example")
	refuses(t, options.HostEntries, map[string]string{
		"git.example": "needs both", "10.0.0.9": "needs both", "git.example=10.0.0.900": "not an IP address",
		"10.0.0.8\n10.0.0.9 git.example": `"10.0.0.8" needs both`, "10.0.0.9 git.example\n10.0.0.8": `"10.0.0.8" needs both`,
	})
}
