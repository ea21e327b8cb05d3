package confine

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psaapi "k8s.io/pod-security-admission/api"
	psapolicy "k8s.io/pod-security-admission/policy"

	"leadline/lib/base/pki"
	"leadline/lib/kube"
)

// SessionsPath is where each master's agent serves a Doorkeeper.
const SessionsPath = "/sessions"

// sessions has the API server ask its own master's Doorkeeper about a confined user's exec, attach or port-forward.
//
// A policy could see the pod only as its parameter. Every aggregated API server
// would then have to list all pods, and one that may not never gets ready.
func sessions(ca pki.PEM) *admissionv1.ValidatingWebhookConfiguration {
	connect := match([]admissionv1.OperationType{admissionv1.Connect}, "", "pods/attach", "pods/exec", "pods/portforward")
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namePrefix + "sessions"},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:                    "sessions." + markGroup,
			ClientConfig:            admissionv1.WebhookClientConfig{URL: new("https://" + kube.WebhookAddress + SessionsPath), CABundle: []byte(ca)},
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			FailurePolicy:           new(admissionv1.Fail),
			Rules:                   []admissionv1.RuleWithOperations{connect.RuleWithOperations},
			NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: enforceLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"privileged"}},
			}},
			// These are the opposite of `trusted`, so that the trusted do not depend on the agent.
			MatchConditions: []admissionv1.MatchCondition{
				{Name: "no-administrator", Expression: "!" + isAdministrator},
				{Name: "confined", Expression: fmt.Sprintf("%s || !(%s || %s)", isMarked, isProgram, mayEverywhere("create"))},
			},
		}},
	}
}

// Doorkeeper is the webhook that keeps confined users out of the pods that they could not have made.
type Doorkeeper struct {
	Pod func(ctx context.Context, namespace, name string) (*corev1.Pod, error)
}

func (d Doorkeeper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const most = 4 << 20 // The request holds the command of an exec.
	var review reviewv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, most)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "this is no AdmissionReview", http.StatusBadRequest)
		return
	}
	answer := &reviewv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if err := d.admit(r.Context(), review.Request); err != nil {
		answer.Allowed, answer.Result = false, &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error()}
	}
	w.Header().Set("Content-Type", "application/json")
	// The API server refuses the request if no answer reaches it.
	_ = json.NewEncoder(w).Encode(reviewv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: answer})
}

// admit judges a pod as the rules of baseline do.
func (d Doorkeeper) admit(ctx context.Context, request *reviewv1.AdmissionRequest) error {
	pod, err := d.Pod(ctx, request.Namespace, request.Name)
	if err != nil {
		return err
	}
	standard, err := psapolicy.NewEvaluator(slices.DeleteFunc(psapolicy.DefaultChecks(), func(c psapolicy.Check) bool { return c.ID == "sysctls" }), nil)
	if err != nil {
		return err
	}
	results := standard.EvaluatePod(psaapi.LevelVersion{Level: psaapi.LevelBaseline, Version: psaapi.LatestVersion()}, &pod.ObjectMeta, &pod.Spec)
	for _, volume := range pod.Spec.Volumes {
		if !harmlessVolume(volume.VolumeSource) && volume.HostPath == nil { // The standard has named a hostPath.
			results = append(results, psapolicy.CheckResult{ForbiddenReason: "a volume of the machine's", ForbiddenDetail: volume.Name})
		}
	}
	if verdict := psapolicy.AggregateCheckResults(results); !verdict.Allowed {
		return fmt.Errorf("%s a pod that has %s: %s", mayNotUse, verdict.ForbiddenDetail(), openNamespace)
	}
	return nil
}

// harmlessVolume allows the kinds that baseline does. One that is newer than these types has no field set.
func harmlessVolume(v corev1.VolumeSource) bool {
	return v.ConfigMap != nil || v.CSI != nil || v.DownwardAPI != nil || v.EmptyDir != nil || v.Ephemeral != nil ||
		v.Image != nil || v.NFS != nil || v.PersistentVolumeClaim != nil || v.Projected != nil || v.Secret != nil
}
