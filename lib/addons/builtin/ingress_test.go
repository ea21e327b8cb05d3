package builtin

import (
	"fmt"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/kube"
)

func TestTheIngressTakesNothingFromAnotherController(t *testing.T) {
	class := func(name, controller string, isDefault bool) networkingv1.IngressClass {
		marks := map[string]string{networkingv1.AnnotationIsDefaultIngressClass: fmt.Sprint(isDefault)}
		return networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: marks}, Spec: networkingv1.IngressClassSpec{Controller: controller}}
	}
	type classes = []networkingv1.IngressClass
	ours, nginx := class(kube.IngressClass, ingressController, true), class("nginx", "k8s.io/ingress-nginx", false)
	for name, test := range map[string]struct {
		classes
		onHostPorts, refused bool
		want                 standing
	}{
		"none":                       {nil, true, false, standing{isDefault: true, alone: true}},
		"one was first, and no pool": {classes{nginx}, true, true, standing{}},
		"one was first":              {classes{nginx}, false, false, standing{alone: true}},
		"one came later":             {classes{ours, nginx}, true, false, standing{isDefault: true, alone: true}},
		"it is made the default":     {classes{ours, class("nginx", "k8s.io/ingress-nginx", true)}, true, false, standing{alone: true}},
		"another Traefik":            {classes{ours, class("traefik", ingressController, false)}, false, false, standing{isDefault: true}},
	} {
		if got, err := standingAmong(test.classes, test.onHostPorts); got != test.want || (err != nil) != test.refused {
			t.Errorf("%s: got %+v (%v), want %+v", name, got, err, test.want)
		}
	}
}
