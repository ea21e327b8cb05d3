package node

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"

	"leadline/lib/base/options"
)

// proxyField is the field of kube-proxy's configuration that stands for a flag.
type proxyField struct {
	path string
	// encode turns the flag's value into the field's.
	encode func(string) ([]byte, error)
}

func proxyFlags() map[string]proxyField {
	text := func(value string) ([]byte, error) { return json.Marshal(value) }
	list := func(value string) ([]byte, error) { return json.Marshal(strings.Split(value, ",")) }
	number := func(value string) ([]byte, error) { return json.Marshal(json.Number(value)) }
	return map[string]proxyField{
		"bind-address":                      {"bindAddress", text},
		"bind-address-hard-fail":            {"bindAddressHardFail", encodeBool},
		"config-sync-period":                {"configSyncPeriod", text},
		"conntrack-max-per-core":            {"conntrack.maxPerCore", number},
		"conntrack-min":                     {"conntrack.min", number},
		"conntrack-tcp-be-liberal":          {"conntrack.tcpBeLiberal", encodeBool},
		"conntrack-tcp-timeout-close-wait":  {"conntrack.tcpCloseWaitTimeout", text},
		"conntrack-tcp-timeout-established": {"conntrack.tcpEstablishedTimeout", text},
		"conntrack-udp-timeout":             {"conntrack.udpTimeout", text},
		"conntrack-udp-timeout-stream":      {"conntrack.udpStreamTimeout", text},
		"detect-local-mode":                 {"detectLocalMode", text},
		"feature-gates":                     {"featureGates", encodeGates},
		"iptables-localhost-nodeports":      {"iptables.localhostNodePorts", encodeBool},
		"iptables-masquerade-bit":           {"iptables.masqueradeBit", number},
		"iptables-min-sync-period":          {"iptables.minSyncPeriod", text},
		"iptables-sync-period":              {"iptables.syncPeriod", text},
		"ipvs-exclude-cidrs":                {"ipvs.excludeCIDRs", list},
		"ipvs-min-sync-period":              {"ipvs.minSyncPeriod", text},
		"ipvs-scheduler":                    {"ipvs.scheduler", text},
		"ipvs-strict-arp":                   {"ipvs.strictARP", encodeBool},
		"ipvs-sync-period":                  {"ipvs.syncPeriod", text},
		"ipvs-tcp-timeout":                  {"ipvs.tcpTimeout", text},
		"ipvs-tcpfin-timeout":               {"ipvs.tcpFinTimeout", text},
		"ipvs-udp-timeout":                  {"ipvs.udpTimeout", text},
		"kube-api-burst":                    {"clientConnection.burst", number},
		"kube-api-content-type":             {"clientConnection.contentType", text},
		"kube-api-qps":                      {"clientConnection.qps", number},
		"masquerade-all":                    {"iptables.masqueradeAll", encodeBool},
		"metrics-bind-address":              {"metricsBindAddress", text},
		"nodeport-addresses":                {"nodePortAddresses", list},
		"oom-score-adj":                     {"oomScoreAdj", number},
		"pod-bridge-interface":              {"detectLocal.bridgeInterface", text},
		"pod-interface-name-prefix":         {"detectLocal.interfaceNamePrefix", text},
		"profiling":                         {"enableProfiling", encodeBool},
		"proxy-mode":                        {"mode", text},
		"show-hidden-metrics-for-version":   {"showHiddenMetricsForVersion", text},
	}
}

// proxyFields turns into fields the flags that kube-proxy would ignore, as it has a configuration file. It returns the others too.
func proxyFields(args options.Args) (rest options.Args, fields options.Document, err error) {
	known := proxyFlags()
	for _, arg := range args {
		field, isField := known[arg.Name]
		if !isField {
			rest = append(rest, arg)
			continue
		}
		value, _ := options.Args{arg}.Get(arg.Name)
		encoded, err := field.encode(value)
		one := options.Nest(field.path, encoded)
		if err != nil || one.CheckTypes(&proxyv1alpha1.KubeProxyConfiguration{}) != nil {
			return nil, nil, fmt.Errorf("--%s cannot be %q", arg.Name, value)
		}
		if fields, err = one.Over(fields); err != nil {
			return nil, nil, err
		}
	}
	return rest, fields, nil
}

func encodeBool(value string) ([]byte, error) {
	on, err := strconv.ParseBool(value)
	return strconv.AppendBool(nil, on), err
}

func encodeGates(value string) ([]byte, error) {
	gates := map[string]bool{}
	for gate := range strings.SplitSeq(value, ",") {
		name, state, _ := strings.Cut(strings.TrimSpace(gate), "=")
		on, err := strconv.ParseBool(state)
		if err != nil {
			return nil, err
		}
		gates[name] = on
	}
	return json.Marshal(gates)
}
