package clustercheck

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/machine/diagnose"
)

// The steps in this file only read.

const (
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
)

// APIService is an aggregated API. Its own type would link the aggregator into the charm.
type APIService struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct{ Conditions []metav1.Condition }
}

// ListAPIServices returns those that another server than Kubernetes' own serves.
func ListAPIServices(ctx context.Context, client kubernetes.Interface) ([]APIService, error) {
	data, err := client.CoreV1().RESTClient().Get().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices").SetHeader("Accept", "application/json").
		Param("labelSelector", "!kube-aggregator.kubernetes.io/automanaged").Param("resourceVersion", kube.Recent).Timeout(kube.Timeout).DoRaw(ctx)
	var list struct{ Items []APIService }
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	return list.Items, err
}

// apiServicesAnswer needs no trial: while one is away, the namespace controller finishes no deletion.
func (c *Checker) apiServicesAnswer(ctx context.Context) *failure {
	// The built-in one is away whenever its pod moves, and the add-on's own note tells of that.
	const theirGrace, ourGrace = 25 * time.Second, 5 * time.Minute
	services, err := c.APIServices(ctx)
	if err != nil {
		return &failure{step: "cannot list the aggregated APIs", err: err}
	}
	for _, service := range services {
		available, ours := meta.FindStatusCondition(service.Status.Conditions, "Available"), service.Annotations[kube.MadeByAnnotation] == "metrics-server"
		if available == nil || available.Status == metav1.ConditionTrue {
			continue
		}
		cause := reason.Blocked(diagnose.CodeAPIService, "APIService %s is down (%s), so no namespace can be deleted", service.Name, available.Reason).
			WithDetail("%s", available.Message)
		switch away := time.Since(available.LastTransitionTime.Time); {
		case !ours && away > theirGrace:
			return &failure{cause: cause.WithFix("mend or delete it")}
		case ours && away > ourGrace:
			return &failure{cause: cause.WithFix("mend metrics-server")}
		}
	}
	return nil
}

// schedules looks at the probe pods, of which each node gets a new one every minute.
func (c *Checker) schedules(context.Context) *failure {
	const soon = 15 * time.Second
	for _, pod := range c.Probes() {
		if len(pod.Status.Conditions) == 0 && pod.Spec.NodeName == "" && time.Since(pod.CreationTimestamp.Time) > soon {
			return &failure{step: "new pods are not scheduled", program: scheduler, since: pod.CreationTimestamp.Time}
		}
	}
	return nil
}

// makesProbes fails for any refusal of a real pod.
func (c *Checker) makesProbes(context.Context) *failure {
	if err := c.Refusal(); err != nil {
		return &failure{step: "a new pod is refused", err: err}
	}
	return nil
}

// nodesMayWatch foretells a failure: kube-proxy's watches outlast its right to them by minutes, and then no new Service works.
func (c *Checker) nodesMayWatch(ctx context.Context) *failure {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: kube.Prefix + "any-node", Groups: []string{"system:nodes"},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: "discovery.k8s.io", Resource: "endpointslices"},
	}}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed && !review.Status.Denied {
		// In the words of a refusal, it is explained like one.
		err = fmt.Errorf(`forbidden: User "system:nodes" cannot watch resource "endpointslices": %s`, review.Status.Reason)
		return &failure{step: "nodes cannot follow Services", err: err}
	}
	return nil
}
