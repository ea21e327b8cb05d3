package renewal

import (
	"context"

	"k8s.io/client-go/kubernetes"

	"leadline/lib/kube"
)

func record() kube.Record[Progress] {
	return kube.Record[Progress]{Name: "leadline-rotation", Field: "progress"}
}

// Progress is what has been done to the data.
type Progress struct {
	// Step is the last after which all that is quick was done.
	Step int `json:"step,omitempty"`
	// Key is the number of the one under which Count Secrets have been written. Continue leads to the rest, until Done.
	Key      int    `json:"key,omitempty"`
	Count    int    `json:"count,omitempty"`
	Continue string `json:"continue,omitempty"`
	Done     bool   `json:"done,omitempty"`
}

// Read returns the zero Progress for data that has none, or a damaged one.
func Read(ctx context.Context, client kubernetes.Interface) (Progress, error) {
	progress, _, err := record().Read(ctx, client)
	return progress, err
}

// Save leaves the progress with the data.
func (p *Progress) Save(ctx context.Context, client kubernetes.Interface) error {
	return record().Save(ctx, client, *p)
}
