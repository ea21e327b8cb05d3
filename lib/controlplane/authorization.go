package controlplane

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/options"
	"leadline/lib/base/pki"
	"leadline/lib/charm/unit"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
)

const (
	// rulePrefix begins the names of the authorizers that carry the access rules.
	rulePrefix = "leadline-"
	// webhookFlags begins the flags that the API server refuses beside an authorization file.
	webhookFlags = "authorization-webhook-"
)

// ErrNoPeers is a hook that runs before Juju has made the masters' peer relation.
var ErrNoPeers = errors.New("the masters have not met yet")

type authorizationConfig struct {
	APIVersion  string       `json:"apiVersion"`
	Kind        string       `json:"kind"`
	Authorizers []authorizer `json:"authorizers"`
}

type authorizer struct {
	Type    string  `json:"type"`
	Name    string  `json:"name"`
	Webhook webhook `json:"webhook,omitzero"`
}

type webhook struct {
	Timeout          string           `json:"timeout"`
	AuthorizedTTL    string           `json:"authorizedTTL,omitempty"`
	UnauthorizedTTL  string           `json:"unauthorizedTTL,omitempty"`
	Version          string           `json:"subjectAccessReviewVersion"`
	ConditionVersion string           `json:"matchConditionSubjectAccessReviewVersion,omitempty"`
	FailurePolicy    string           `json:"failurePolicy"`
	Connection       connectionInfo   `json:"connectionInfo"`
	Conditions       []matchCondition `json:"matchConditions,omitempty"`
}

type connectionInfo struct {
	Type       string `json:"type"`
	Kubeconfig string `json:"kubeConfigFile"`
}

type matchCondition struct {
	Expression string `json:"expression"`
}

// OpenAccess reads who is let in. A flags.Usable error comes with an Editor.
func OpenAccess(ctx context.Context, u *unit.Unit) (*access.Editor, error) {
	peers, err := u.Relations(ctx, PeerEndpoint)
	if err != nil || len(peers) == 0 {
		return nil, cmp.Or(err, ErrNoPeers)
	}
	return access.Open(ctx, u.Hook, peers[0], u.Now(), func() (bool, error) {
		shared, _, err := SharedKey.Read(ctx, peers[0].Ours())
		return shared.Founded, err
	})
}

// authorizers returns those of the option authorization-mode.
func (s Settings) authorizers() (list []authorizer) {
	flag := func(name string) (value string) {
		for _, arg := range s.apiArgs {
			if arg.Name == webhookFlags+name {
				value = arg.Value
			}
		}
		return value
	}
	ttl := func(name string) string {
		// As a flag zero means no cache, and in the file the default.
		if d, err := time.ParseDuration(flag(name)); err == nil && d == 0 {
			return "1ns"
		}
		return flag(name)
	}
	for mode := range strings.SplitSeq(s.authorization, ",") {
		a := authorizer{Type: mode, Name: strings.ToLower(mode)}
		if mode == "Webhook" {
			a.Webhook = webhook{
				Timeout: "30s", AuthorizedTTL: ttl("cache-authorized-ttl"), UnauthorizedTTL: ttl("cache-unauthorized-ttl"),
				Version: cmp.Or(flag("version"), "v1beta1"), FailurePolicy: "NoOpinion", Connection: connectionInfo{"KubeConfigFile", flag("config-file")},
			}
		}
		list = append(list, a)
	}
	return list
}

// extraAPIArgs is the option api-extra-args without what goes into the authorization file.
func (s Settings) extraAPIArgs() options.Args {
	return slices.DeleteFunc(slices.Clone(s.apiArgs), func(arg options.Arg) bool {
		return strings.HasPrefix(arg.Name, webhookFlags) && (arg.Name != webhookFlags+"config-file" || strings.Contains(s.authorization, "Webhook"))
	})
}

// authorizationFile differs for each setting of the options, so that an API server
// which waits for its turn, or goes back to its last good settings, keeps a file that it accepts.
func (p Plane) authorizationFile(s Settings) string {
	if s.authorization == defaultAuthorization {
		return p.Unit.Paths.Config("authorization.json")
	}
	sum := sha256.Sum256(fmt.Append(nil, s.authorizers()))
	return p.Unit.Paths.Config(fmt.Sprintf("authorization-%x.json", sum[:4]))
}

// Enforcing reports whether the API server has its authorization file.
func (p Plane) Enforcing() bool { return disk.Exists(p.authorizationFile(p.Settings)) }

// Enforce puts the access rules before all other authorizers. A running API server takes them up by itself.
func (p Plane) Enforce(rules []access.Rule) error {
	paths := p.Unit.Paths
	if err := p.writeKubeconfig("refuser", kube.WebhookAddress, pki.Files{CA: paths.Cert(clusterCA)}); err != nil {
		return err
	}
	refusal := connectionInfo{"KubeConfigFile", kube.KubeconfigFile(paths, "refuser")}
	var first []authorizer
	for _, rule := range rules {
		hook := webhook{Timeout: "3s", Version: "v1", ConditionVersion: "v1", FailurePolicy: "Deny", Connection: refusal}
		for _, condition := range rule.Conditions {
			hook.Conditions = append(hook.Conditions, matchCondition{condition})
		}
		first = append(first, authorizer{Type: "Webhook", Name: rulePrefix + rule.Name, Webhook: hook})
	}

	files := earlierAuthorizers(paths.Config("authorization-*.json"))
	for _, settings := range []Settings{{authorization: defaultAuthorization}, p.Settings} {
		files[p.authorizationFile(settings)] = settings.authorizers()
	}
	for file, rest := range files {
		data, err := json.MarshalIndent(authorizationConfig{
			APIVersion: "apiserver.config.k8s.io/v1", Kind: "AuthorizationConfiguration", Authorizers: slices.Concat(first, rest),
		}, "", "  ")
		if err == nil {
			err = disk.Write(file, data, disk.Private)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// earlierAuthorizers returns what follows the access rules in each file that can be read.
func earlierAuthorizers(pattern string) map[string][]authorizer {
	files := map[string][]authorizer{}
	names, _ := filepath.Glob(pattern)
	for _, name := range names {
		var config authorizationConfig
		if data, err := os.ReadFile(name); err == nil && json.Unmarshal(data, &config) == nil {
			files[name] = slices.DeleteFunc(config.Authorizers, func(a authorizer) bool { return strings.HasPrefix(a.Name, rulePrefix) })
		}
	}
	return files
}
