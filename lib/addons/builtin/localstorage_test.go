package localstorage

import (
	"testing"

	"k8s.io/client-go/kubernetes/fake"
)

func TestTheHelperInUseIsReadBack(t *testing.T) {
	objects, err := Provisioner{Image: "provisioner:1", HelperImage: "volume:old"}.Objects()
	if err != nil {
		t.Fatal(err)
	}
	for want, client := range map[string]*fake.Clientset{"": fake.NewClientset(), "volume:old": fake.NewClientset(objects...)} {
		if got, err := HelperInUse(t.Context(), client); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}
