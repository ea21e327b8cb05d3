package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"leadline/lib/base/options"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
)

// The options that add to kubelet's settings.
const (
	kubeletArgsOption   = "kubelet-extra-args"
	kubeletConfigOption = "kubelet-extra-config"
)

// configureKubelet gives the service its file and the operator's overrides, or the reason to refuse those.
func (n Node) configureKubelet(service *supervisor.Service, config kubeletv1beta1.KubeletConfiguration, e enrolled) error {
	settings := e.self.Settings
	extra, fieldsErr := withoutOwnedFields(settings.kubeletConfig, config)
	args, argsErr := settings.kubeletArgs.Without("cgroup-driver=" + config.CgroupDriver)
	file, byFields, err := supervisor.Overlay(n.kubeletFile(), config, kubeletConfigOption, extra)
	if err != nil {
		return err
	}
	var merged kubeletv1beta1.KubeletConfiguration
	if err := json.Unmarshal([]byte(byFields.Over(file).Content), &merged); err != nil {
		return err
	}
	if flagged, given := args.Get("max-pods"); given {
		pods, _ := strconv.Atoi(flagged) // kubelet names what is no number.
		argsErr = cmp.Or(argsErr, fitsSubnet("max-pods", pods, e.cluster.NodeMask))
	} else {
		fieldsErr = cmp.Or(fieldsErr, fitsSubnet("maxPods", int(merged.MaxPods), e.cluster.NodeMask))
	}
	if fieldsErr != nil {
		service.Refusal = options.Invalid(kubeletConfigOption, fieldsErr)
	} else if argsErr != nil {
		service.Refusal = options.Invalid(kubeletArgsOption, argsErr)
	}
	service.Files = []supervisor.File{file}
	service.Overrides = []supervisor.Override{byFields, {Option: kubeletArgsOption, Args: completeMaps(args, merged)}}
	return nil
}

// withoutOwnedFields lets a whole configuration pass, as other installers write them, where it agrees with the charm's.
func withoutOwnedFields(extra options.Document, config kubeletv1beta1.KubeletConfiguration) (options.Document, error) {
	// The charm leaves these to kubelet's defaults, and depends on them.
	const defaults = `{"address": "0.0.0.0", "port": %d, "healthzPort": 10248, "healthzBindAddress": "127.0.0.1",
		"rotateCertificates": false, "serverTLSBootstrap": false, "registerNode": true}`
	ours, err := json.Marshal(config)
	if err == nil {
		ours, err = options.Document(fmt.Appendf(nil, defaults, kube.KubeletPort)).Over(ours)
	}
	if err != nil {
		return nil, err
	}
	return extra.Without(ours, "address", "port", "healthzPort", "healthzBindAddress",
		"authentication.anonymous.enabled", "authentication.webhook.enabled", "authentication.x509.clientCAFile", "authorization.mode",
		"tlsCertFile", "tlsPrivateKeyFile", "rotateCertificates", "serverTLSBootstrap", "containerRuntimeEndpoint", "cgroupDriver",
		"registerNode", "registerWithTaints")
}

// fitsSubnet refuses more pods than a node has addresses for. The scheduler would send them, and they would never start.
func fitsSubnet(setting string, pods, mask int) error {
	// The subnet's own address, the gateway's and the broadcast.
	const unusable = 3
	if most := 1<<(32-mask) - unusable; pods > most {
		return fmt.Errorf("%s %d is over the %d that node-cidr-mask-size %d allows", setting, pods, most, mask)
	}
	return nil
}

// completeMaps adds the configuration's entries to each flag that would replace a whole map of it.
func completeMaps(args options.Args, config kubeletv1beta1.KubeletConfiguration) options.Args {
	var below options.Args
	for _, m := range []struct {
		flag, between string
		entries       map[string]string
	}{
		{"eviction-hard", "<", config.EvictionHard}, {"eviction-soft", "<", config.EvictionSoft},
		{"eviction-soft-grace-period", "=", config.EvictionSoftGracePeriod}, {"eviction-minimum-reclaim", "=", config.EvictionMinimumReclaim},
		{"system-reserved", "=", config.SystemReserved}, {"kube-reserved", "=", config.KubeReserved},
	} {
		// An empty flag asks for an empty map.
		if value, _ := args.Get(m.flag); value == "" {
			continue
		}
		var entries []string
		for _, key := range slices.Sorted(maps.Keys(m.entries)) {
			entries = append(entries, key+m.between+m.entries[key])
		}
		below = append(below, options.Arg{Name: m.flag, Value: strings.Join(entries, ",")})
	}
	return below.Merge(args)
}
