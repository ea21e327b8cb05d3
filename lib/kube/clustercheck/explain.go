package clustercheck

import (
	"context"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/workload"
	"leadline/lib/machine/diagnose"
)

// explain returns the first cause that is found, or else the failure as it was seen.
func (c *Checker) explain(ctx context.Context, f failure, lasted time.Duration) *reason.Reason {
	if f.cause != nil {
		if f.cause.Level == reason.LevelWaiting && lasted > stuckAfter {
			return f.cause.At(reason.LevelBlocked)
		}
		return f.cause
	}
	var said string
	if f.err != nil {
		said = f.err.Error()
	} else if said = c.LastError(ctx, f.program, f.since, "forbidden", "Unauthorized", "webhook"); said == "" {
		return c.slow(ctx, f, lasted)
	}
	for _, explain := range []func(context.Context, failure, string) *reason.Reason{c.deadWebhook, missingRole, fullRange, ownPolicy} {
		if cause := explain(ctx, f, said); cause != nil {
			return cause.WithDetail("%s: %s", f.step, said)
		}
	}
	// A line of the log that explains nothing may be about any user's object.
	if f.err == nil && !strings.Contains(said, "Unauthorized") {
		return c.slow(ctx, f, lasted)
	}
	cause := reason.Blocked(diagnose.CodeClusterFailing, "%s: %s", f.step, workload.Gist(said)).WithDetail("%s", said)
	// A time-out may be no more than a busy machine.
	if lasted < stuckAfter && (strings.Contains(said, "deadline exceeded") || strings.Contains(said, "timed out") || apierrors.IsTooManyRequests(f.err)) {
		return cause.At(reason.LevelWaiting)
	}
	return cause
}

// slow is the cause for a controller that has not acted, and has not been refused.
func (c *Checker) slow(ctx context.Context, f failure, lasted time.Duration) *reason.Reason {
	cause := reason.Waiting(diagnose.CodeClusterFailing, "%s: %s does not act on it", f.step, f.program)
	if said := c.LastError(ctx, f.program, f.since); said != "" {
		cause = reason.Waiting(cause.Code, "%s: %s says %s", f.step, f.program, workload.Gist(said)).WithDetail("%s", said)
	}
	if lasted > stuckAfter {
		return cause.At(reason.LevelBlocked)
	}
	return cause
}

var (
	failedWebhook = regexp.MustCompile(`failed calling webhook "([^"]+)"`)
	forbidden     = regexp.MustCompile(`User "(?:system:serviceaccount:[^:]+:)?([^"]+)" cannot (\w+) resource "([^"]+)"`)
	// policy is how the API words a refusal that someone has asked for.
	policy = regexp.MustCompile(`denied the request|denied request|exceeded quota|failed quota|violates PodSecurity|usage per (Pod|Container|PersistentVolumeClaim)`)
)

// refusedOnPurpose reports whether admission has worked, and said no.
func refusedOnPurpose(err error) bool {
	return !failedWebhook.MatchString(err.Error()) && (policy.MatchString(err.Error()) || apierrors.IsForbidden(err))
}

func ownPolicy(_ context.Context, _ failure, said string) *reason.Reason {
	if !policy.MatchString(said) {
		return nil
	}
	return reason.Note(diagnose.CodeClusterUntried, "a policy or quota keeps the cluster from being tried").WithFix("exempt namespace %s", kube.ProbeNamespace)
}

func missingRole(_ context.Context, f failure, said string) *reason.Reason {
	match := forbidden.FindStringSubmatch(said)
	if match == nil {
		return nil
	}
	// The API server writes Kubernetes' own roles and bindings as it starts.
	return reason.Blocked(diagnose.CodeRoleMissing, "%s may not %s %s, so %s", match[1], match[2], match[3], f.step).WithFix("restart kube-apiserver to restore its role")
}

func (c *Checker) deadWebhook(ctx context.Context, f failure, said string) *reason.Reason {
	match := failedWebhook.FindStringSubmatch(said)
	if match == nil {
		return nil
	}
	cause := reason.Blocked(diagnose.CodeWebhook, "webhook %s is down, so %s", match[1], f.step)
	if kind, name := c.configurationOf(ctx, match[1]); name != "" {
		return cause.WithFix("mend or delete %s %s", kind, name)
	}
	return cause.WithFix("mend or delete it")
}

// configurationOf finds the object that holds a webhook, under the name that kubectl takes.
func (c *Checker) configurationOf(ctx context.Context, webhook string) (kind, name string) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	api, recent := c.Client.AdmissionregistrationV1(), metav1.ListOptions{ResourceVersion: kube.Recent}
	if list, err := api.MutatingWebhookConfigurations().List(ctx, recent); err == nil {
		for _, configuration := range list.Items {
			for _, w := range configuration.Webhooks {
				if w.Name == webhook {
					return "MutatingWebhookConfiguration", configuration.Name
				}
			}
		}
	}
	if list, err := api.ValidatingWebhookConfigurations().List(ctx, recent); err == nil {
		for _, configuration := range list.Items {
			for _, w := range configuration.Webhooks {
				if w.Name == webhook {
					return "ValidatingWebhookConfiguration", configuration.Name
				}
			}
		}
	}
	return "", ""
}
